{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels: {pod-security.kubernetes.io/enforce: restricted}
{{- end }}
