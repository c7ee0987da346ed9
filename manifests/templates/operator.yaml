{{- range $name, $namespaces := include "sandboxrun.operators" . | fromJson }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: {{ $name | quote }}}
spec:
  replicas: {{ dig "replicas" 2 .Values.operator | int }}
  {{- if and (lookup "apps/v1" "Deployment" .Release.Namespace $name) (not (lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace $name)) }}
  # The installed operator has no leader election, so it must be gone before a new one starts.
  strategy: {type: Recreate}
  {{- else }}
  # Replace one replica at a time, without a surge. One is then always ready to lead, and no spare room is needed.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name | quote }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name | quote }}, app.kubernetes.io/component: sandboxrun-operator}
    spec:
      serviceAccountName: sandboxrun-operator
      terminationGracePeriodSeconds: 5
      # This keeps the operator from being process 1, which ignores any signal that it has no handler for.
      shareProcessNamespace: true
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      {{- include "sandboxrun.spread" $name | nindent 6 }}
      containers:
        - name: operator
          {{- include "sandboxrun.containerSettings" (list . "operator") | nindent 10 }}
          args:
            - {{ print "--namespace=" .Release.Namespace | quote }}
            - --pod-name=$(POD_NAME)
            - {{ print "--lease=" $name | quote }}
            - {{ print "--runner-image=" (include "sandboxrun.image" (list . "runner")) | quote }}
            - {{ print "--log-level=" .Values.operator.logLevel | quote }}
            {{- range $namespaces }}
            - {{ print "--watch-namespace=" . | quote }}
            {{- end }}
            {{- if dig "spareBusyPods" true .Values.operator }}
            - --spare-busy-pods
            {{- end }}
            {{- if (.Values.proxy).enabled }}
            - --proxy
            {{- end }}
            {{- if (.Values.tekton).enabled }}
            - --tekton
            {{- end }}
          env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          ports: [{name: probes, containerPort: 8080}, {name: grants, containerPort: 8443}]
          {{- include "sandboxrun.probes" . | nindent 10 }}
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
---
{{ include "sandboxrun.budget" (list . $name) }}
---
# The Lease is in the chart so that an uninstall removes it. Argo CD skips Leases, and the operator then creates its own.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
