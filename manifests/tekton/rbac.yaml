# Apply these in each namespace whose pipelines use the steps.
apiVersion: v1
kind: ServiceAccount
metadata: {name: sandboxrun-tekton}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-tekton-user}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandboxrun-user}
subjects: [{kind: ServiceAccount, name: sandboxrun-tekton}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandboxrun-tekton}
rules:
  # The step reads its parameters from its own Pod, where Kubernetes has not expanded them.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-tekton}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandboxrun-tekton}
subjects: [{kind: ServiceAccount, name: sandboxrun-tekton}]
