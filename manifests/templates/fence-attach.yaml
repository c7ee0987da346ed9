# Attaching to a session needs pods/exec, which without this fence would let a user into every Pod in the namespace.
# So this fence stays when the others are switched off.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxrun-attach}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec]}
  matchConditions:
    - name: is-not-an-attach
      expression: >-
        !(object.?container.orValue('') == 'sandboxrun-sandbox'
          && object.?command.orValue([]) == ['/.sandboxrun/runner', 'attach'])
  validations:
    # Whoever can create Pods can run anything in the namespace anyway.
    - expression: >-
        authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
        || !authorizer.group('sandboxrun.dev').resource('sandboxsessions').namespace(request.namespace).check('attach').allowed()
      reason: Forbidden
      message: Your role may only attach to a SandboxSession. Use `sandboxrun exec`.
---
{{ include "sandboxrun.fenceBinding" "sandboxrun-attach" }}
