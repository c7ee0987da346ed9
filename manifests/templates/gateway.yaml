{{- if (.Values.gateway).enabled }}
{{- $gateway := .Values.gateway }}{{ $home := .Release.Namespace | quote }}
{{- $served := $gateway.namespaces | default list }}
{{- if not $served }}{{ range include "sandboxrun.operators" . | fromJson }}{{ $served = concat $served . }}{{ end }}{{ end }}
{{- $domain := $gateway.domain | default "localhost" | toString }}
{{- $hosts := list }}
{{- if or ($gateway.ingress).enabled ($gateway.httpRoute).enabled }}
{{- $hosts = list (required "gateway.host must name the API's host, for an Ingress or an HTTPRoute" $gateway.host) }}
{{- if $gateway.domain }}{{ $hosts = append $hosts (print "*." (splitList ":" $domain | first)) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: sandboxrun-gateway, namespace: {{ $home }}}
---
# The fences narrow these rights to the objects of keys, and pods/exec to attaching.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-gateway}
rules:
  - {apiGroups: [sandboxrun.dev], resources: [sandboxkeys], verbs: [list]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxruns, sandboxsessions], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxsessions], verbs: [attach]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
{{- range $served | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata: {name: sandboxrun-gateway{{ with . }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandboxrun-gateway}
subjects: [{kind: ServiceAccount, name: sandboxrun-gateway, namespace: {{ $home }}}]
{{- end }}
---
# The first replica puts the key here that signs sandbox tokens.
apiVersion: v1
kind: Secret
metadata: {name: sandboxrun-gateway-tokens, namespace: {{ $home }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandboxrun-gateway-tokens, namespace: {{ $home }}}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [sandboxrun-gateway-tokens], verbs: [get, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-gateway-tokens, namespace: {{ $home }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandboxrun-gateway-tokens}
subjects: [{kind: ServiceAccount, name: sandboxrun-gateway, namespace: {{ $home }}}]
---
apiVersion: v1
kind: Service
metadata: {name: sandboxrun-gateway, namespace: {{ $home }}}
spec:
  type: {{ $gateway.serviceType | default "ClusterIP" | quote }}
  selector: {app.kubernetes.io/name: sandboxrun-gateway}
  ports: [{name: api, port: 8000, appProtocol: {{ if $gateway.tlsSecretName }}https{{ else }}kubernetes.io/ws{{ end }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandboxrun-gateway
  namespace: {{ $home }}
  labels: {app.kubernetes.io/name: sandboxrun-gateway}
spec:
  replicas: {{ $gateway.replicas | int }}
  selector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandboxrun-gateway, app.kubernetes.io/component: sandboxrun-gateway}
    spec:
      serviceAccountName: sandboxrun-gateway
      terminationGracePeriodSeconds: {{ add $gateway.drainSeconds 10 }}
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      {{- include "sandboxrun.spread" "sandboxrun-gateway" | nindent 6 }}
      volumes:
        # It holds snapshots on their way into a new session.
        - {name: spool, emptyDir: {}}
        {{- with $gateway.tlsSecretName }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
      containers:
        - name: gateway
          {{- include "sandboxrun.containerSettings" (list . "cli") | nindent 10 }}
          args:
            - serve
            - --host=0.0.0.0
            - --probes-port=8080
            - {{ print "--token-secret=" .Release.Namespace "/sandboxrun-gateway-tokens" | quote }}
            - {{ print "--domain=" $domain | quote }}
            - {{ print "--max-upload=" $gateway.maxUpload | quote }}
            - --drain={{ $gateway.drainSeconds | int }}
            {{- range $served }}
            - {{ print "--serve-namespace=" . | quote }}
            {{- else }}
            - --all-namespaces
            {{- end }}
            {{- if $gateway.tlsSecretName }}
            - --tls
            - /tls/tls.crt
            - /tls/tls.key
            {{- end }}
          volumeMounts:
            - {name: spool, mountPath: /tmp}
            {{- if $gateway.tlsSecretName }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
          ports: [{name: api, containerPort: 8000}, {name: probes, containerPort: 8080}]
          # The pause lets the Service forget the Pod before it stops listening.
          lifecycle: {preStop: {exec: {command: [sleep, "2"]}}}
          {{- include "sandboxrun.probes" . | nindent 10 }}
          resources: {{- toYaml $gateway.resources | nindent 12 }}
---
{{ include "sandboxrun.budget" (list . "sandboxrun-gateway") }}
{{- if ($gateway.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sandboxrun-gateway, namespace: {{ $home }}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandboxrun-gateway}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
    - ports: [{port: 8000}]
      {{- with $gateway.networkPolicy.from }}
      from: {{ toJson . }}
      {{- end }}
  # It talks only to the API server, whose address no selector can name.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        {{- range $gateway.networkPolicy.apiServerPorts }}
        - {port: {{ int . }}}
        {{- end }}
{{- end }}
{{- if ($gateway.ingress).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: sandboxrun-gateway
  namespace: {{ $home }}
  annotations: {{ $gateway.ingress.annotations | default dict | toJson }}
spec:
  {{- with $gateway.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls: [{hosts: {{ toJson $hosts }}{{ with $gateway.ingress.tlsSecretName }}, secretName: {{ quote . }}{{ end }}}]
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: sandboxrun-gateway, port: {name: api}}}}]
    {{- end }}
{{- end }}
{{- if ($gateway.httpRoute).enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: sandboxrun-gateway, namespace: {{ $home }}}
spec:
  parentRefs: {{ required "gateway.httpRoute.parentRefs must name a Gateway" (default nil $gateway.httpRoute.parentRefs) | toJson }}
  hostnames: {{ toJson $hosts }}
  # A run's answer or a stream may take any time.
  rules: [{backendRefs: [{name: sandboxrun-gateway, port: 8000}], timeouts: {request: 0s}}]
{{- end }}
{{- if dig "enabled" true (.Values.fences | default dict) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-gateway}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [sandboxrun.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [sandboxruns, sandboxsessions]}
  matchConditions:
    - name: is-the-gateway
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:sandboxrun-gateway'
  variables:
    - {name: subject, expression: "request.operation == 'CREATE' ? object : oldObject"}
    - {name: key, expression: "variables.subject.metadata.?labels[?'sandboxrun.dev/key'].orValue('')"}
  validations:
    - expression: >-
        variables.key != '' && variables.subject.metadata.name.startsWith('k' + variables.key + '-')
        && variables.subject.spec.?sessionName.orValue(variables.subject.metadata.name).startsWith('k' + variables.key + '-')
      message: The gateway may change only the runs and sessions of keys.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-gateway" }}
{{- end }}
{{- end }}
