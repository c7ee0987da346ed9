# Grades the submission in the param `code` against two inputs.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {generateName: grade-}
spec:
  pipelineSpec:
    tasks:
      - name: grade
        params: [{name: code, value: "print(sum(map(int, input().split())))"}]
        taskSpec:
          apiVersion: sandboxrun.dev/v1alpha1
          kind: SandboxRun
          spec:
            cases:
              - {stdin: "1 2", expectedStdout: "3"}
              - {stdin: "-5 5", expectedStdout: "0"}
