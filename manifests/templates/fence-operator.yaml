{{- if dig "enabled" true (.Values.fences | default dict) }}
# RBAC can give the operator all Pods or none. These policies narrow its rights to sandboxes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-operator-new-pods}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - {name: is-the-operator, expression: {{ include "sandboxrun.isOperator" . | quote }}}
  variables:
    - {name: refusal, expression: "'The operator may create only sandboxes. This Pod has '"}
    - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
    - name: otherContainers
      expression: >-
        object.spec.containers.filter(c, c.name != 'sandboxrun-sandbox').map(c, c.name)
        + object.spec.?initContainers.orValue([]).filter(c, c.name != 'sandboxrun-install').map(c, c.name)
    # The next policy admits such a Pod only in a sandbox's runtime.
    - {name: hasRoot, expression: {{ include "sandboxrun.hasRoot" . | quote }}}
    - name: capabilities
      expression: >-
        variables.hasRoot ? ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD',
          'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'] : []
    - name: forbiddenVolumes
      expression: >-
        object.spec.?volumes.orValue([]).filter(v, !has(v.emptyDir) && !has(v.persistentVolumeClaim)).map(v, v.name)
  validations:
    - expression: size(variables.otherContainers) == 0
      messageExpression: variables.refusal + 'other containers (' + variables.otherContainers.join(', ') + ')'
      reason: Forbidden
    - expression: size(variables.forbiddenVolumes) == 0
      messageExpression: variables.refusal + 'other volumes (' + variables.forbiddenVolumes.join(', ') + ') than scratch and claims'
      reason: Forbidden
    - expression: >-
        object.metadata.?labels[?'sandboxrun.dev/sandbox'].orValue('') == 'true'
        && object.metadata.?labels[?'sandboxrun.dev/network'].orValue('') in ['none', 'loopback', 'proxy']
      messageExpression: variables.refusal + 'other labels than its NetworkPolicy selects'
      reason: Forbidden
    - expression: object.spec.?runtimeClassName.orValue('') != ''
      messageExpression: variables.refusal + 'no runtimeClassName'
      reason: Forbidden
    - expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false)
        && !object.spec.?hostIPC.orValue(false) && object.spec.?nodeName.orValue('') == ''
        && size(object.spec.?resourceClaims.orValue([])) == 0
        && variables.containers.all(c, size(c.?ports.orValue([])) == 0 && size(c.?volumeDevices.orValue([])) == 0)
      messageExpression: variables.refusal + 'a node, or namespaces, ports or devices of its node'
      reason: Forbidden
    - expression: >-
        !object.spec.?automountServiceAccountToken.orValue(true)
        && object.spec.?serviceAccountName.orValue('default') == 'default'
      messageExpression: variables.refusal + 'a service account'
      reason: Forbidden
    - expression: >-
        variables.containers.all(c, size(c.?envFrom.orValue([])) == 0 && c.?env.orValue([]).all(e,
          !e.?valueFrom.?secretKeyRef.hasValue() && !e.?valueFrom.?configMapKeyRef.hasValue()))
      messageExpression: variables.refusal + 'variables from a Secret or ConfigMap'
      reason: Forbidden
    - expression: >-
        (variables.hasRoot || object.spec.?securityContext.?runAsNonRoot.orValue(false))
        && object.spec.?securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault'
        && size(object.spec.?securityContext.?sysctls.orValue([])) == 0
        && object.spec.?securityContext.?appArmorProfile.?type.orValue('') != 'Unconfined'
        && object.spec.?securityContext.?seLinuxOptions.?type.orValue('') in ['', 'container_t', 'container_kvm_t']
        && variables.containers.all(c,
          !c.?securityContext.?privileged.orValue(false)
          && !c.?securityContext.?allowPrivilegeEscalation.orValue(true)
          && (variables.hasRoot
            || c.?securityContext.?readOnlyRootFilesystem.orValue(false) && c.?securityContext.?runAsNonRoot.orValue(true))
          && 'ALL' in c.?securityContext.?capabilities.?drop.orValue([])
          && c.?securityContext.?capabilities.?add.orValue([]).all(name, name in variables.capabilities)
          && c.?securityContext.?procMount.orValue('Default') == 'Default'
          && c.?securityContext.?seccompProfile.?type.orValue('') != 'Unconfined'
          && c.?securityContext.?appArmorProfile.?type.orValue('') != 'Unconfined'
          && c.?securityContext.?seLinuxOptions.?type.orValue('') in ['', 'container_t', 'container_kvm_t'])
      messageExpression: variables.refusal + 'another securityContext'
      reason: Forbidden
    - expression: >-
        variables.containers.all(c, size(c.?command.orValue([])) > 0 && c.command[0] == '/.sandboxrun/runner'
          && !has(c.lifecycle) && !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe))
      messageExpression: variables.refusal + 'another command than the runner, or hooks or probes'
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-operator-new-pods" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-operator-root-pods}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - {name: is-the-operator, expression: {{ include "sandboxrun.isOperator" . | quote }}}
    - {name: has-root, expression: {{ include "sandboxrun.hasRoot" . | quote }}}
  validations:
    - expression: {{ print "object.spec.?runtimeClassName.orValue('') in " (include "sandboxrun.rootRuntimeClasses" .) | quote }}
      messageExpression: >-
        "The operator may not start root in the RuntimeClass " + object.spec.?runtimeClassName.orValue('')
        + ". If that is gVisor or Kata, an admin can add it to the chart's fences.rootRuntimeClasses."
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-operator-root-pods" }}
---
# This policy recognises a sandbox by its container's name. Unlike a label, that name cannot change, and the fence
# sandboxrun-sandboxes keeps it off other Pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-operator-own-pods}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods]}
  matchConditions:
    - {name: is-the-operator, expression: {{ include "sandboxrun.isOperator" . | quote }}}
  validations:
    - expression: oldObject.spec.containers[0].name == 'sandboxrun-sandbox'
      message: The operator may change and delete only sandboxes.
      reason: Forbidden
    - expression: >-
        request.operation == 'DELETE' || object.spec == oldObject.spec
        && ['sandboxrun.dev/sandbox', 'sandboxrun.dev/network'].all(key,
          object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
      message: The operator may not change a sandbox's spec, or the labels that isolate it.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-operator-own-pods" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-operator-exec}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec]}
  matchConditions:
    - {name: is-the-operator, expression: {{ include "sandboxrun.isOperator" . | quote }}}
  validations:
    - expression: >-
        object.?container.orValue('') == 'sandboxrun-sandbox'
        && object.?command.orValue([]) == ['/.sandboxrun/runner', 'bridge']
      message: The operator may exec only the bridge of a sandbox.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-operator-exec" }}
---
# The operator's NetworkPolicies must select only sandboxes. Otherwise it could open other Pods, or cut them off.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-operator-policies}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [networkpolicies]}
  matchConditions:
    - {name: is-the-operator, expression: {{ include "sandboxrun.isOperator" . | quote }}}
  variables:
    - {name: labels, expression: "object.spec.?podSelector.?matchLabels.orValue({})"}
    - name: opensTheCanary
      expression: >-
        request.namespace == '{{ .Release.Namespace }}' && object.metadata.name == 'sandboxrun-canary-ports'
        && variables.labels == {'app.kubernetes.io/name': 'sandboxrun-canary'}
        && !has(object.spec.podSelector.matchExpressions) && object.spec.policyTypes == ['Ingress']
        && object.spec.?ingress.orValue([]).map(rule, !has(rule.from) && rule.?ports.orValue([]).map(each,
          each.protocol == 'TCP' && !has(each.endPort) ? each.?port.orValue(0) : 0) == [7001, 7002]) == [true]
  validations:
    - expression: >-
        variables.opensTheCanary
        || variables.labels[?'sandboxrun.dev/sandbox'].orValue('') == 'true' && size(variables.labels) == 2
        && variables.labels[?'sandboxrun.dev/network'].orValue('') in ['none', 'loopback', 'proxy']
        && object.metadata.name == 'sandboxrun-' + variables.labels['sandboxrun.dev/network']
        && !has(object.spec.podSelector.matchExpressions)
      message: The operator may write only the NetworkPolicies that select sandboxes, and the one that opens the canary's ports.
      reason: Forbidden
    - expression: >-
        variables.opensTheCanary
        || size(object.spec.policyTypes) == 2 && 'Ingress' in object.spec.policyTypes && 'Egress' in object.spec.policyTypes
        && !has(object.spec.ingress) && object.spec.?egress.orValue([]).all(rule, has(rule.to) && rule.to.all(peer,
          peer.?namespaceSelector.?matchLabels[?'kubernetes.io/metadata.name'].orValue('') == '{{ .Release.Namespace }}'
          && peer.?podSelector.?matchLabels[?'app.kubernetes.io/name'].orValue('') in ['sandboxrun-canary', 'sandboxrun-proxy']))
      message: The operator may open a sandbox only to SandboxRun's own Pods.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-operator-policies" }}
---
# This policy limits which other objects the operator may create, as RBAC cannot restrict a create by name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-operator-other-objects}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims, secrets]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [CREATE], resources: [poddisruptionbudgets]}
  matchConditions:
    - {name: is-the-operator, expression: {{ include "sandboxrun.isOperator" . | quote }}}
  variables:
    - {name: created, expression: dyn(object)}
  validations:
    - expression: >-
        request.resource.resource != 'persistentvolumeclaims' || variables.created.metadata.name.startsWith('sandbox-')
        && ['volumeName', 'selector', 'dataSource', 'dataSourceRef'].all(field, !(field in variables.created.spec))
      message: The operator may claim only new, empty volumes.
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'poddisruptionbudgets' || variables.created.metadata.name == 'sandboxrun-busy'
        && variables.created.spec.?selector.?matchLabels[?'sandboxrun.dev/sandbox'].orValue('') == 'true'
      message: The operator may create only the budget that selects sandboxes.
      reason: Forbidden
    # The type is checked because Kubernetes fills a Secret of the type service-account-token with that account's token.
    - expression: >-
        request.resource.resource != 'secrets' || variables.created.type in ['Opaque', 'kubernetes.io/tls']
        && variables.created.metadata.name in ['sandboxrun-proxy-ca', 'sandboxrun-proxy-link']
      message: The operator may create only the proxy's Secrets.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-operator-other-objects" }}
{{- end }}
