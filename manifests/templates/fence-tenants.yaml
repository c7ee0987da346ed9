{{- if dig "enabled" true (.Values.fences | default dict) }}
{{- /* Whoever may delete a fence's binding is exempt, as they could remove the fence anyway. That includes the garbage collector. */}}
{{- $isAdmin := "authorizer.group('admissionregistration.k8s.io').resource('validatingadmissionpolicybindings').check('delete').allowed()" }}
# Without this policy, whoever may edit Pods could take a sandbox out of its NetworkPolicy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-sandboxes}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
  matchConditions:
    - {name: is-not-the-operator, expression: {{ print "!(" (include "sandboxrun.isOperator" .) ")" | quote }}}
    - name: is-or-poses-as-a-sandbox
      expression: >-
        object.spec.containers.exists(c, c.name == 'sandboxrun-sandbox')
        || object.spec.?initContainers.orValue([]).exists(c, c.name == 'sandboxrun-sandbox')
        || object.spec.?ephemeralContainers.orValue([]).exists(c, c.name == 'sandboxrun-sandbox')
        || object.metadata.?labels[?'sandboxrun.dev/sandbox'].hasValue()
  variables:
    - {name: isAdmin, expression: {{ $isAdmin | quote }}}
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - name: wasSandbox
      expression: request.operation == 'UPDATE' && oldObject.spec.containers[0].name == 'sandboxrun-sandbox'
  validations:
    - expression: >-
        variables.wasSandbox || request.operation == 'UPDATE' && request.?subResource.orValue('') == ''
          && variables.labels[?'sandboxrun.dev/sandbox'] == variables.oldLabels[?'sandboxrun.dev/sandbox']
        || variables.isAdmin
      message: The label sandboxrun.dev/sandbox and the container name sandboxrun-sandbox are reserved for sandboxes.
      reason: Forbidden
    - expression: >-
        !variables.wasSandbox
        || variables.labels == variables.oldLabels
        && [variables.annotations, variables.oldAnnotations].all(each, each.all(key,
          !key.startsWith('sandboxrun.dev/') || variables.annotations[?key] == variables.oldAnnotations[?key]))
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.spec.containers == oldObject.spec.containers
        && object.spec.?initContainers == oldObject.spec.?initContainers
        && !has(object.spec.ephemeralContainers)
        || variables.isAdmin
      message: A sandbox's labels, owner and containers cannot be changed. To end it, delete the Pod or its run.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-sandboxes" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-policies}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [networkpolicies]
  matchConditions:
    - {name: is-not-the-operator, expression: {{ print "!(" (include "sandboxrun.isOperator" .) ")" | quote }}}
    # Read the name from the object, as the request has none when a whole collection is deleted.
    - name: is-ours
      expression: >-
        (request.operation == 'DELETE' ? oldObject : object).metadata.name
        in ['sandboxrun-none', 'sandboxrun-loopback', 'sandboxrun-proxy']
  validations:
    # Owner references are frozen too. A tenant could add one, and so have the garbage collector delete the policy.
    - expression: >-
        request.operation == 'UPDATE' && object.spec == oldObject.spec
          && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        || {{ $isAdmin }}
      message: This NetworkPolicy isolates sandboxes. Only SandboxRun's operator and the cluster's admins may change it.
      reason: Forbidden
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-policies" }}
{{- end }}
