{{ include "sandboxrun.account" (list . "sandboxrun-operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-operator}
rules:
  - {apiGroups: [sandboxrun.dev], resources: [sandboxruns, sandboxsessions], verbs: [get, list, watch, delete]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxclasses, sandboxpools], verbs: [get, list, watch]}
  - apiGroups: [sandboxrun.dev]
    resources: [sandboxruns/status, sandboxclasses/status, sandboxpools/status, sandboxsessions/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  # Over WebSocket, exec needs get, and from Kubernetes 1.35 create too.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps, persistentvolumeclaims, nodes], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [""], resources: [services], resourceNames: [sandboxrun-canary], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch, create]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [sandboxrun-none, sandboxrun-loopback]
    verbs: [patch]
  {{- if (.Values.tekton).enabled }}
  - {apiGroups: [tekton.dev], resources: [customruns], verbs: [get, list, watch]}
  - {apiGroups: [tekton.dev], resources: [customruns/status], verbs: [patch]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxruns], verbs: [create, patch]}
  {{- end }}
---
# Bound nowhere by the chart. A namespace whose runs use Secrets binds it to the operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-secrets}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
# For a RoleBinding in a tenant's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-user}
rules:
  - apiGroups: [sandboxrun.dev]
    resources: [sandboxruns, sandboxsessions]
    verbs: [get, list, watch, create, update, patch, delete]
  # RBAC cannot narrow an exec. The admission policy sandboxrun-attach does, for all who have the verb attach.
  - {apiGroups: [sandboxrun.dev], resources: [sandboxsessions], verbs: [attach]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxpools], verbs: [get, list, watch]}
