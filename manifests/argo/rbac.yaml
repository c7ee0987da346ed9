# Apply these in each namespace whose workflows use the steps.
apiVersion: v1
kind: ServiceAccount
metadata: {name: sandboxrun-argo}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-argo-user}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandboxrun-user}
subjects: [{kind: ServiceAccount, name: sandboxrun-argo}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandboxrun-argo}
rules:
  # The full step reads its own Pod, to get its parameters unexpanded and to find its Workflow.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  # Argo's executor reports outputs with these.
  - {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandboxrun-argo}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandboxrun-argo}
subjects: [{kind: ServiceAccount, name: sandboxrun-argo}]
