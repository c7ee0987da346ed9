# See docs/argo.md.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: sandboxrun}
spec:
  templates:
    - name: light
      serviceAccountName: sandboxrun-argo
      inputs:
        parameters:
          - {name: code}
          - {name: stdin, value: ""}
          - {name: language, value: python}
          - {name: className, value: default}
          - {name: timeoutSeconds, value: "60"}
          - {name: privileges, value: None}
      resource:
        # Argo sends the manifest again if an answer is lost. With `apply`, and one random name for each Pod, that creates no
        # second run. The Pod's own name would not work, as `argo retry` reuses it.
        action: apply
        flags: [--server-side]
        successCondition: status.phase == Succeeded
        failureCondition: status.phase == Failed
        # The manifest is JSON, so that $ and { can be escaped. Kubernetes would otherwise turn $$ into $, and Argo would
        # expand braces a second time. Do not use setOwnerReference: it rewrites the manifest, which undoes the escapes.
        manifest: |
          {
            "apiVersion": "sandboxrun.dev/v1alpha1",
            "kind": "SandboxRun",
            "metadata": {
              "name": "{{workflow.name}}-{{=lower(sprig.randAlphaNum(10))}}",
              "labels": {"workflows.argoproj.io/workflow": "{{workflow.name}}"},
              "ownerReferences": [
                {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "{{workflow.name}}", "uid": "{{workflow.uid}}"}
              ]
            },
            "spec": {
              "code": {{=replace(replace(toJson(inputs.parameters.code), '$', '\\u0024'), '{', '\\u007b')}},
              "stdin": {{=replace(replace(toJson(inputs.parameters.stdin), '$', '\\u0024'), '{', '\\u007b')}},
              "language": {{=toJson(inputs.parameters.language)}},
              "className": {{=toJson(inputs.parameters.className)}},
              "privileges": {{=toJson(inputs.parameters.privileges)}},
              "timeoutSeconds": {{=asInt(inputs.parameters.timeoutSeconds)}},
              "cancelWithPod": "{{pod.name}}"
            }
          }
      outputs:
        parameters:
          - {name: stdout, valueFrom: {jsonPath: "{.status.stdout}"}}
          - {name: stdoutTruncated, valueFrom: {jsonPath: "{.status.stdoutTruncated}"}}

    - name: grade
      serviceAccountName: sandboxrun-argo
      inputs:
        parameters:
          - {name: code}
          - {name: cases}
          - {name: caseLimits, value: "{}"}
          - {name: language, value: python}
          - {name: className, value: default}
      resource:
        action: apply
        flags: [--server-side]
        # Argo reads the outputs only of a step that succeeds, and a wrong submission is no failure of the step.
        successCondition: status.completionTime
        # As in `light`. In the cases' JSON, two braces meet only within a text.
        manifest: |
          {
            "apiVersion": "sandboxrun.dev/v1alpha1",
            "kind": "SandboxRun",
            "metadata": {
              "name": "{{workflow.name}}-{{=lower(sprig.randAlphaNum(10))}}",
              "labels": {"workflows.argoproj.io/workflow": "{{workflow.name}}"},
              "ownerReferences": [
                {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "{{workflow.name}}", "uid": "{{workflow.uid}}"}
              ]
            },
            "spec": {
              "code": {{=replace(replace(toJson(inputs.parameters.code), '$', '\\u0024'), '{', '\\u007b')}},
              "cases": {{=replace(replace(toJson(fromJSON(inputs.parameters.cases)), '$', '\\u0024'), '{' + '{', '\\u007b\\u007b')}},
              "caseLimits": {{=toJson(fromJSON(inputs.parameters.caseLimits))}},
              "language": {{=toJson(inputs.parameters.language)}},
              "className": {{=toJson(inputs.parameters.className)}},
              "cancelWithPod": "{{pod.name}}"
            }
          }
      outputs:
        parameters:
          - {name: reason, valueFrom: {jsonPath: "{.status.reason}"}}
          - {name: message, valueFrom: {jsonPath: "{.status.message}"}}
          - {name: casesPassed, valueFrom: {jsonPath: "{.status.casesPassed}"}}
          - {name: verdicts, valueFrom: {jsonPath: "{.status.cases[*].reason}"}}

    - name: full
      serviceAccountName: sandboxrun-argo
      inputs:
        parameters:
          - {name: code}
          - {name: stdin, value: ""}
          - {name: language, value: ""}
          - {name: className, value: ""}
          - {name: image, value: ""}
          - {name: size, value: ""}
          - {name: memory, value: ""}
          - {name: scratch, value: ""}
          - {name: privileges, value: ""}
          - {name: disk, value: ""}
          - {name: network, value: ""}
          - {name: allow, value: ""}
          - {name: presets, value: ""}
          - {name: credentials, value: ""}
          - {name: timeoutSeconds, value: ""}
          - {name: resultBytes, value: 16Ki}
          - {name: maxDownload, value: 1Gi}
          - {name: allowFailure, value: "false"}
        artifacts:
          - {name: input, path: /step/input, optional: true}
      volumes: [{name: step, emptyDir: {}}]
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # This hardens Argo's own two containers, which otherwise fail the Pod Security Standard `restricted`.
      podSpecPatch: |
        initContainers: [{name: init, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
        containers: [{name: wait, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
      container:
        image: localhost/sandboxrun/cli:0.1.0
        command: [sandboxrun, step]
        workingDir: /step
        volumeMounts: [{name: step, mountPath: /step}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 256Mi}
        env:
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          # These two are in base64. Otherwise Argo would expand their braces a second time, and fail on control characters.
          - {name: SANDBOXRUN_CODE_BASE64, value: "{{=sprig.b64enc(inputs.parameters.code)}}"}
          - {name: SANDBOXRUN_STDIN_BASE64, value: "{{=sprig.b64enc(inputs.parameters.stdin)}}"}
          - {name: SANDBOXRUN_LANGUAGE, value: "{{inputs.parameters.language}}"}
          - {name: SANDBOXRUN_CLASS_NAME, value: "{{inputs.parameters.className}}"}
          - {name: SANDBOXRUN_IMAGE, value: "{{inputs.parameters.image}}"}
          - {name: SANDBOXRUN_SIZE, value: "{{inputs.parameters.size}}"}
          - {name: SANDBOXRUN_MEMORY, value: "{{inputs.parameters.memory}}"}
          - {name: SANDBOXRUN_SCRATCH, value: "{{inputs.parameters.scratch}}"}
          - {name: SANDBOXRUN_PRIVILEGES, value: "{{inputs.parameters.privileges}}"}
          - {name: SANDBOXRUN_DISK, value: "{{inputs.parameters.disk}}"}
          - {name: SANDBOXRUN_NETWORK, value: "{{inputs.parameters.network}}"}
          - {name: SANDBOXRUN_ALLOW, value: "{{inputs.parameters.allow}}"}
          - {name: SANDBOXRUN_PRESETS, value: "{{inputs.parameters.presets}}"}
          - {name: SANDBOXRUN_CREDENTIALS, value: "{{inputs.parameters.credentials}}"}
          - {name: SANDBOXRUN_TIMEOUT_SECONDS, value: "{{inputs.parameters.timeoutSeconds}}"}
          - {name: SANDBOXRUN_RESULT_BYTES, value: "{{inputs.parameters.resultBytes}}"}
          - {name: SANDBOXRUN_MAX_DOWNLOAD_BYTES, value: "{{inputs.parameters.maxDownload}}"}
          - {name: SANDBOXRUN_ALLOW_FAILURE, value: "{{inputs.parameters.allowFailure}}"}
          - {name: SANDBOXRUN_MAKE_FOLDERS, value: output}
          - {name: SANDBOXRUN_UPLOAD, value: "input\noutput"}
          - {name: SANDBOXRUN_DOWNLOAD, value: output}
          - {name: SANDBOXRUN_STDOUT_FILE, value: /step/stdout}
          - {name: SANDBOXRUN_EXIT_CODE_FILE, value: /step/exitCode}
          - {name: SANDBOXRUN_REASON_FILE, value: /step/reason}
      outputs:
        parameters:
          - {name: stdout, valueFrom: {path: /step/stdout, default: ""}}
          - {name: exitCode, valueFrom: {path: /step/exitCode, default: ""}}
          - {name: reason, valueFrom: {path: /step/reason, default: SandboxLost}}
        artifacts:
          - {name: output, path: /step/output, optional: true}
