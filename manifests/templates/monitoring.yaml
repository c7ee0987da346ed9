{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.prometheusOperator }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sandboxrun
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ $monitoring.labels | default dict | toJson }}
spec:
  selector:
    matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [sandboxrun-operator, sandboxrun-proxy, sandboxrun-gateway]}]
  jobLabel: app.kubernetes.io/component
  # Our metrics' label `namespace` names the tenant. Prometheus must not overwrite it with the scraped Pod's namespace.
  podMetricsEndpoints: [{port: probes, honorLabels: true}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sandboxrun
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ $monitoring.labels | default dict | toJson }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandboxrun-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {grafana_dashboard: "1"}
data:
  sandboxrun.json: {{ .Files.Get "monitoring/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
