apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandboxrun-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: sandboxrun-operator}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandboxrun-operator}
    spec:
      serviceAccountName: sandboxrun-operator
      terminationGracePeriodSeconds: 5
      # Keeps the operator from being process 1, to which signals do not apply as usual.
      shareProcessNamespace: true
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      containers:
        - name: operator
          {{- include "sandboxrun.containerSettings" (list . "operator") | nindent 10 }}
          args:
            - {{ print "--namespace=" .Release.Namespace | quote }}
            - {{ print "--runner-image=" (include "sandboxrun.image" (list . "runner")) | quote }}
            - {{ print "--log-level=" .Values.operator.logLevel | quote }}
            {{- if (.Values.tekton).enabled }}
            - --tekton
            {{- end }}
          ports: [{name: probes, containerPort: 8080}]
          startupProbe: {httpGet: {path: /healthz, port: probes}, periodSeconds: 1, failureThreshold: 120}
          readinessProbe: {httpGet: {path: /readyz, port: probes}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: probes}, periodSeconds: 10, timeoutSeconds: 10}
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
