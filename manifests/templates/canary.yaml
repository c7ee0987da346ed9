apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandboxrun-canary
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: sandboxrun-canary}
spec:
  replicas: {{ .Values.canary.replicas | int }}
  selector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-canary}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandboxrun-canary, sidecar.istio.io/inject: "false", istio.io/dataplane-mode: none}
      annotations: {linkerd.io/inject: disabled}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      {{- include "sandboxrun.spread" "sandboxrun-canary" | nindent 6 }}
      containers:
        - name: canary
          {{- include "sandboxrun.containerSettings" (list . "runner") | nindent 10 }}
          args: [canary, "7001", "7002"]
          ports: [{name: allowed, containerPort: 7001}, {name: denied, containerPort: 7002}]
          readinessProbe: {tcpSocket: {port: allowed}, periodSeconds: 2}
          resources: {{- toYaml .Values.canary.resources | nindent 12 }}
---
{{ include "sandboxrun.budget" (list . "sandboxrun-canary") }}
---
apiVersion: v1
kind: Service
metadata:
  name: sandboxrun-canary
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: {app.kubernetes.io/name: sandboxrun-canary}
  ports: [{name: allowed, port: 7001}]
{{- /* By default no policy selects the canary. Under kindnet, one could let a sandbox pass its proof before it is filtered. */}}
{{- if .Values.canary.networkPolicy }}
---
# Both ports are open to all, so that only a sandbox's own policy can block its connection to one of them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandboxrun-canary
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-canary}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 7001}, {protocol: TCP, port: 7002}]
{{- end }}
