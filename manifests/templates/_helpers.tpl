{{/* The full name of one of our images. Takes (list $ "operator"). */}}
{{- define "sandboxrun.image" -}}
{{- $root := index . 0 }}{{ $name := index . 1 -}}
{{ $root.Values.images.registry }}/{{ $name }}:{{ (index $root.Values.images $name | default dict).tag | default $root.Chart.AppVersion }}
{{- end }}

{{- define "sandboxrun.podSettings" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.images.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with pick .Values.placement "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* A container's image and its hardening. Takes (list $ "operator"), where "operator" names the image. */}}
{{- define "sandboxrun.containerSettings" -}}
image: {{ include "sandboxrun.image" . | quote }}
imagePullPolicy: {{ (index . 0).Values.images.pullPolicy | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A service account, bound to the ClusterRole of its name. Takes (list $ "sandboxrun-operator"). */}}
{{- define "sandboxrun.account" -}}
{{- $namespace := (index . 0).Release.Namespace }}{{ $name := index . 1 -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace | quote }}}]
{{- end }}

{{/* The probes of a container that serves /healthz and /readyz on its port `probes`. */}}
{{- define "sandboxrun.probes" -}}
startupProbe: {httpGet: {path: /healthz, port: probes}, periodSeconds: 1, failureThreshold: 120}
readinessProbe: {httpGet: {path: /readyz, port: probes}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {httpGet: {path: /healthz, port: probes}, periodSeconds: 10, timeoutSeconds: 10}
{{- end }}

{{/* Spreads a Deployment's Pods over the nodes. Takes the value of their label app.kubernetes.io/name. */}}
{{- define "sandboxrun.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: {{ . }}}
{{- end }}

{{/* A PodDisruptionBudget that lets a drain evict one replica at a time. Takes (list $ "sandboxrun-canary"). */}}
{{- define "sandboxrun.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ index . 1 }}, namespace: {{ (index . 0).Release.Namespace | quote }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: {{ index . 1 }}}
{{- end }}

{{/* JSON that maps each operator's name to its namespaces. With no namespaces set, one operator serves all. */}}
{{- define "sandboxrun.operators" -}}
{{- $operators := dict "sandboxrun-operator" (.Values.operator.namespaces | default list) }}
{{- $all := .Values.operator.namespaces | default list }}
{{- range $name, $namespaces := .Values.operator.shards }}
{{- if not (and $.Values.operator.namespaces $namespaces) }}
{{- fail "operator.shards needs operator.namespaces, and namespaces in each shard, so that no two operators serve one" }}
{{- end }}
{{- $_ := set $operators (print "sandboxrun-operator-" $name) $namespaces }}
{{- $all = concat $all $namespaces }}
{{- end }}
{{- if ne (len $all) (len (uniq $all)) }}{{ fail "a namespace is listed twice in operator.namespaces and operator.shards" }}{{ end }}
{{- toJson $operators }}
{{- end }}

{{/* The binding that makes an admission policy deny requests. Takes the policy's name. */}}
{{- define "sandboxrun.fenceBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ . }}}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}

{{/* A CEL expression that is true if the request comes from the operator. */}}
{{- define "sandboxrun.isOperator" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:sandboxrun-operator'
{{- end }}

{{/* A CEL expression that is true of a Pod that may run as root. */}}
{{- define "sandboxrun.hasRoot" -}}
object.spec.?securityContext.?runAsUser.orValue(-1) == 0 && !object.spec.?securityContext.?runAsNonRoot.orValue(false)
{{- end }}

{{/* The RuntimeClasses in which a sandbox may have root, as JSON. */}}
{{- define "sandboxrun.rootRuntimeClasses" -}}
{{- $names := (.Values.fences).rootRuntimeClasses | default list }}
{{- range .Values.classes }}{{ if (.).allowedPrivileges }}{{ $names = append $names .runtimeClassName }}{{ end }}{{ end }}
{{- $names | uniq | sortAlpha | toJson }}
{{- end }}

{{/* The classes and pools that the values ask for, as JSON. The seed Job applies them. */}}
{{- define "sandboxrun.seededObjects" -}}
{{- $image := include "sandboxrun.image" (list . "python") }}
{{- $dev := include "sandboxrun.image" (list . "dev") }}
{{- /* The source file is $0, and the run's arguments follow it. A compiler's errors go to stderr. */}}
{{- $compile := `%s -O2 -pthread -I. -o /tmp/.sandboxrun-main "$0" -lm && exec /tmp/.sandboxrun-main "$@"` }}
{{- $build := `exec %s -O2 -pthread -I. -o .sandboxrun-main "$0" -lm` }}
{{- $built := list "./.sandboxrun-main" }}
{{- $languages := dict
  "python" (dict "image" $image "command" (list "python") "fileName" "main.py" "runnerIncluded" true)
  "dev" (dict "image" $dev "command" (list "python") "fileName" "main.py" "runnerIncluded" true)
  "bash" (dict "image" $image "command" (list "bash") "fileName" "main.sh" "runnerIncluded" true)
  "javascript" (dict "image" $dev "command" (list "node") "fileName" "main.js" "runnerIncluded" true)
  "c" (dict "image" $dev "command" (list "sh" "-c" (printf $compile "cc")) "fileName" "main.c" "runnerIncluded" true
    "forCases" (dict "compile" (list "sh" "-c" (printf $build "cc")) "run" $built))
  "cpp" (dict "image" $dev "command" (list "sh" "-c" (printf $compile "c++ -std=gnu++20")) "fileName" "main.cpp" "runnerIncluded" true
    "forCases" (dict "compile" (list "sh" "-c" (printf $build "c++ -std=gnu++20")) "run" $built))
  "shell" (dict "image" $image "command" (list "sh") "fileName" "main.sh" "runnerIncluded" true) }}
{{- range $languages }}{{ $_ := merge . (dict "rootImage" $dev "engineImage" (include "sandboxrun.image" (list $ "docker"))) }}{{ end }}
{{- $objects := list }}
{{- range $name, $spec := .Values.classes }}{{ if $spec }}
{{- $all := deepCopy $languages }}
{{- range $language, $definition := $spec.languages }}{{ $_ := set $all $language $definition }}{{ end }}
{{- $objects = append $objects (dict "kind" "SandboxClass" "metadata" (dict "name" $name) "spec" (set (deepCopy $spec) "languages" $all)) }}
{{- end }}{{ end }}
{{- range .Values.pools }}
{{- $metadata := dict "name" (required "each of pools needs a name" .name) "namespace" (required "each of pools needs a namespace" .namespace) }}
{{- $objects = append $objects (dict "kind" "SandboxPool" "metadata" $metadata "spec" (.spec | default dict)) }}
{{- end }}
{{- toPrettyJson $objects }}
{{- end }}
