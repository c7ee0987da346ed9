{{- if (.Values.mcp).enabled }}
{{- $sandboxes := required "mcp.namespace must name the namespace for the server's sandboxes" .Values.mcp.namespace }}
{{- $gateway := ternary .Values.gateway dict (not (empty (.Values.gateway).enabled)) }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: sandboxrun-mcp, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-mcp, namespace: {{ $sandboxes | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandboxrun-user}
subjects: [{kind: ServiceAccount, name: sandboxrun-mcp, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: v1
kind: Service
metadata: {name: sandboxrun-mcp, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector: {app.kubernetes.io/name: sandboxrun-mcp}
  ports: [{name: mcp, port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandboxrun-mcp
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: sandboxrun-mcp}
spec:
  # There can be only one replica, as the server keeps the owner of each session in memory.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-mcp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandboxrun-mcp}
    spec:
      serviceAccountName: sandboxrun-mcp
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      volumes:
        {{- with .Values.mcp.tlsSecretName }}
        - {name: tls, secret: {secretName: {{ . | quote }}}}
        {{- end }}
        {{- with $gateway.tlsSecretName }}
        - {name: gateway, secret: {secretName: {{ . | quote }}, optional: true, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
      containers:
        - name: mcp
          {{- include "sandboxrun.containerSettings" (list . "cli") | nindent 10 }}
          args:
            - mcp
            - --host=0.0.0.0
            - --port=8000
            - {{ print "--namespace=" $sandboxes | quote }}
            {{- if $gateway.tlsSecretName }}
            {{- /* Its certificate may have only its public name. */}}
            - {{ print "--gateway=https://" ($gateway.host | default (print "sandboxrun-gateway." .Release.Namespace ":8000")) | quote }}
            {{- else if $gateway }}
            - {{ print "--gateway=http://sandboxrun-gateway." .Release.Namespace ":8000" | quote }}
            {{- end }}
            {{- range .Values.mcp.args }}
            - {{ . | toString | replace "$" "$$" | quote }}
            {{- end }}
            {{- if .Values.mcp.tlsSecretName }}
            - --tls
            - /tls/tls.crt
            - /tls/tls.key
            {{- end }}
          volumeMounts:
            {{- if .Values.mcp.tlsSecretName }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $gateway.tlsSecretName }}
            - {name: gateway, mountPath: /gateway, readOnly: true}
          env: [{name: SSL_CERT_FILE, value: /gateway/ca.crt}]
            {{- end }}
          ports: [{name: mcp, containerPort: 8000}]
          readinessProbe: {tcpSocket: {port: mcp}, periodSeconds: 2}
          resources: {{- toYaml .Values.mcp.resources | nindent 12 }}
{{- end }}
