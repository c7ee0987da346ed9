{{- $operators := include "sandboxrun.operators" . | fromJson }}
{{- $namespaces := list }}
{{- range $operators }}{{ $namespaces = concat $namespaces . }}{{ end }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "sandboxrun-operator" "namespace" .Release.Namespace) | toJson }}
{{- include "sandboxrun.account" (list . "sandboxrun-operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-operator}
rules:
  - {apiGroups: [sandboxrun.dev], resources: [sandboxclasses], verbs: [get, list, watch]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxclasses/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
{{- if $namespaces }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-operator, namespace: {{ . | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandboxrun-operator-namespaced}
subjects: {{ $subjects }}
{{- end }}
---
# With operator.namespaces, the remaining rights move to this role, which is bound only in those namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-operator-namespaced}
rules:
{{- end }}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxruns, sandboxsessions], verbs: [get, list, watch, delete]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxpools], verbs: [get, list, watch]}
  - apiGroups: [sandboxrun.dev]
    resources: [sandboxruns/status, sandboxpools/status, sandboxsessions/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  # Over WebSocket, exec needs get, and from Kubernetes 1.35 create too.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch, create]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [sandboxrun-none, sandboxrun-loopback, sandboxrun-proxy]
    verbs: [get, patch, delete]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], resourceNames: [sandboxrun-busy], verbs: [delete]}
  {{- if (.Values.tekton).enabled }}
  - {apiGroups: [tekton.dev], resources: [customruns], verbs: [get, list, watch]}
  - {apiGroups: [tekton.dev], resources: [customruns/status], verbs: [patch]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxruns], verbs: [create, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandboxrun-operator-home, namespace: {{ .Release.Namespace | quote }}}
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [sandboxrun-canary, sandboxrun-proxy], verbs: [get]}
  # The operator watches for policies that select the canary, and opens the canary's ports if one closes them.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch, create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], resourceNames: [sandboxrun-canary-ports], verbs: [delete]}
  {{- if (.Values.proxy).enabled }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [sandboxrun-proxy-ca], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [sandboxrun-proxy-link], verbs: [get, patch]}
  {{- end }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ keys $operators | sortAlpha | toJson }}, verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-operator-home, namespace: {{ .Release.Namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandboxrun-operator-home}
subjects: {{ $subjects }}
---
# The chart does not bind this role. Bind it to the operator in each namespace whose runs use Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-secrets}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
