# Two tasks that need no Pod of Tekton's. The chart must have tekton.enabled.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {generateName: custom-run-}
spec:
  pipelineSpec:
    tasks:
      - name: compute
        taskRef: {apiVersion: sandboxrun.dev/v1alpha1, kind: SandboxRun}
        retries: 1
        timeout: 2m
        params:
          - {name: code, value: print(6 * 7)}
      - name: use
        taskRef: {apiVersion: sandboxrun.dev/v1alpha1, kind: SandboxRun}
        params:
          - {name: code, value: "print(int(input()) + 1)"}
          - {name: stdin, value: $(tasks.compute.results.stdout)}
