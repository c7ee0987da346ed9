{{- $aggregate := dig "aggregate" true (.Values.roles | default dict) | toString }}
# Bind this role in a tenant's namespace, to those who may run code there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandboxrun-user
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: {{ $aggregate | quote }}
    rbac.authorization.k8s.io/aggregate-to-admin: {{ $aggregate | quote }}
rules:
  - apiGroups: [sandboxrun.dev]
    resources: [sandboxruns, sandboxsessions]
    verbs: [get, list, watch, create, update, patch, delete]
  # RBAC cannot limit pods/exec to one command. The fence sandboxrun-attach does that, for everybody with the verb attach.
  - {apiGroups: [sandboxrun.dev], resources: [sandboxsessions], verbs: [attach]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxpools], verbs: [get, list, watch]}
---
# The further rights of the roles edit and admin. Nobody but the operator may write a status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandboxrun-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: {{ $aggregate | quote }}
    rbac.authorization.k8s.io/aggregate-to-admin: {{ $aggregate | quote }}
rules:
  - {apiGroups: [sandboxrun.dev], resources: [sandboxpools], verbs: [create, update, patch, delete]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxpools/scale], verbs: [get, update, patch]}
  - {apiGroups: [sandboxrun.dev], resources: [sandboxruns, sandboxsessions, sandboxpools], verbs: [deletecollection]}
---
# A key can outlive its maker's own access, so only the role admin gets this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandboxrun-keys
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: {{ $aggregate | quote }}
rules:
  - {apiGroups: [sandboxrun.dev], resources: [sandboxkeys], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandboxrun-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: {{ $aggregate | quote }}
rules:
  - apiGroups: [sandboxrun.dev]
    resources: [sandboxruns, sandboxsessions, sandboxpools, sandboxclasses]
    verbs: [get, list, watch]
