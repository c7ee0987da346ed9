{{- /* Leave this Job out under `helm template`, where lookups find nothing. kubectl ignores hooks, and would run it at once. */}}
{{- if lookup "v1" "Namespace" "" "default" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: sandboxrun-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandboxrun-uninstall, sidecar.istio.io/inject: "false"}
      annotations: {linkerd.io/inject: disabled}
    spec:
      serviceAccountName: sandboxrun-operator
      restartPolicy: Never
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "sandboxrun.containerSettings" (list . "operator") | nindent 10 }}
          command: [python, -m, sandboxrun.controllers.uninstall]
          args:
            - {{ print "--namespace=" .Release.Namespace | quote }}
            {{- range $name, $namespaces := include "sandboxrun.operators" . | fromJson }}
            - {{ print "--lease=" $name | quote }}
            {{- range $namespaces }}
            - {{ print "--watch-namespace=" . | quote }}
            {{- end }}
            {{- end }}
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
{{- end }}
