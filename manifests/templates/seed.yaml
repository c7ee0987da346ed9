{{- $objects := include "sandboxrun.seededObjects" . }}
{{- include "sandboxrun.account" (list . "sandboxrun-seed") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandboxrun-seed}
rules:
  - {apiGroups: [sandboxrun.dev], resources: [sandboxclasses, sandboxpools], verbs: [list, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [sandboxrun-seed], verbs: [get]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandboxrun-seed
  namespace: {{ .Release.Namespace | quote }}
data:
  objects.json: |
    {{- $objects | nindent 4 }}
---
# This Job applies the classes and pools above, which cannot be created in the same step as their CRDs.
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* The name changes with the values, as `kubectl apply` cannot change a Job that exists. */}}
  name: sandboxrun-seed-{{ print $objects (toJson .Values) | sha256sum | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: sandboxrun-seed}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 1
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandboxrun-seed, sidecar.istio.io/inject: "false"}
      annotations: {linkerd.io/inject: disabled}
    spec:
      serviceAccountName: sandboxrun-seed
      restartPolicy: Never
      {{- include "sandboxrun.podSettings" . | nindent 6 }}
      volumes: [{name: seed, configMap: {name: sandboxrun-seed}}]
      containers:
        - name: seed
          {{- include "sandboxrun.containerSettings" (list . "operator") | nindent 10 }}
          command: [python, -m, sandboxrun.controllers.seed, /seed/objects.json]
          volumeMounts: [{name: seed, mountPath: /seed}]
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
