# Tests an untrusted pull request. Only the clone has a network, and it runs none of the request's code.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {generateName: pull-request-}
spec:
  params:
    - {name: repository, value: "https://git.example/team/project.git"}
    - {name: revision, value: refs/pull/1/head}
  taskRunTemplate:
    serviceAccountName: sandboxrun-tekton
    podTemplate:
      securityContext: {runAsUser: 65532, fsGroup: 65532}
  workspaces:
    - name: source
      volumeClaimTemplate:
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  pipelineSpec:
    params: [{name: repository}, {name: revision}]
    workspaces: [{name: source}]
    tasks:
      - name: clone
        workspaces: [{name: source}]
        taskSpec:
          workspaces: [{name: source}]
          steps:
            - name: clone
              image: localhost/sandboxrun/dev:0.1.0
              workingDir: $(workspaces.source.path)
              env:
                - {name: REPOSITORY, value: $(params.repository)}
                - {name: REVISION, value: $(params.revision)}
              # Without .git, no credential or remote goes into the sandbox.
              script: |
                git init --quiet --bare /tmp/clone
                git --git-dir=/tmp/clone fetch --quiet --depth=1 -- "$REPOSITORY" "$REVISION"
                git --git-dir=/tmp/clone --work-tree=. checkout --quiet FETCH_HEAD -- .
      - name: test
        runAfter: [clone]
        taskRef: {name: sandboxrun}
        workspaces: [{name: source}]
        params:
          - name: code
            value: |
              mkdir -p reports
              python -m unittest --verbose > reports/tests.txt 2>&1
              status=$?
              cat reports/tests.txt
              exit $status
          - {name: reports, value: reports/*.txt}
          - {name: timeoutSeconds, value: "600"}
