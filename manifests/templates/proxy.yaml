{{- if (.Values.proxy).enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandboxrun-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: sandboxrun-proxy}
spec:
  replicas: {{ .Values.proxy.replicas | int }}
  selector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-proxy}
  template:
    metadata:
      # Opt out of service meshes. A mesh would hide the caller's address, which each token is bound to.
      labels:
        app.kubernetes.io/name: sandboxrun-proxy
        app.kubernetes.io/component: sandboxrun-proxy
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations: {linkerd.io/inject: disabled}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ .Values.proxy.drainSeconds | int }}
      # This keeps the proxy from being process 1, which would miss a SIGTERM while starting, and stay for the grace period.
      shareProcessNamespace: true
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      {{- include "sandboxrun.spread" "sandboxrun-proxy" | nindent 6 }}
      # The operator creates this Secret at its first start. It holds the key that the two share.
      volumes: [{name: link, secret: {secretName: sandboxrun-proxy-link, items: [{key: link, path: link.pem}]}}]
      containers:
        - name: proxy
          {{- include "sandboxrun.containerSettings" (list . "proxy") | nindent 10 }}
          args:
            - --operator=sandboxrun-operator
            - --link=/link/link.pem
            - --connections-per-namespace={{ .Values.proxy.connectionsPerNamespace | int }}
            {{- range .Values.proxy.clusterCIDRs }}
            - {{ print "--cluster-cidr=" . | quote }}
            {{- end }}
          volumeMounts: [{name: link, mountPath: /link, readOnly: true}]
          ports: [{name: proxy, containerPort: 3128}, {name: probes, containerPort: 8080}]
          {{- include "sandboxrun.probes" . | nindent 10 }}
          resources: {{- toYaml .Values.proxy.resources | nindent 12 }}
---
{{ include "sandboxrun.budget" (list . "sandboxrun-proxy") }}
---
apiVersion: v1
kind: Service
metadata: {name: sandboxrun-proxy, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector: {app.kubernetes.io/name: sandboxrun-proxy}
  ports: [{name: proxy, port: 3128}]
---
# This Service resolves to every replica of every shard. The proxy asks them all to find a namespace's leader.
apiVersion: v1
kind: Service
metadata: {name: sandboxrun-operator, namespace: {{ .Release.Namespace | quote }}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: sandboxrun-operator}
  ports: [{name: grants, port: 8443}]
---
# These two policies open what the proxy needs, even under a default-deny in this namespace. The proxy's port is open to
# all Pods, as a rule that selected sandboxes would apply to a new one only after a delay.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sandboxrun-proxy-pods, namespace: {{ .Release.Namespace | quote }}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-proxy}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 3128}, {protocol: TCP, port: 8080}]
  egress: [{}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sandboxrun-operator, namespace: {{ .Release.Namespace | quote }}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: sandboxrun-operator}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: sandboxrun-proxy}}}]
      ports: [{protocol: TCP, port: 8443}]
{{- end }}
