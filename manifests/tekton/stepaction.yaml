# See docs/tekton.md.
apiVersion: tekton.dev/v1beta1
kind: StepAction
metadata: {name: sandboxrun}
spec:
  description: Uploads a folder, runs a script on it in a sandbox, and brings reports back.
  params:
    - {name: path, type: string, description: "The folder, such as a workspace's path."}
    - {name: code, type: string, description: The script to run in the sandbox.}
    - {name: stdin, type: string, default: "", description: Its standard input.}
    - {name: language, type: string, default: shell, description: One of the class's languages.}
    - {name: reports, type: string, default: "", description: "Globs to bring back, one on each line."}
    - {name: className, type: string, default: "", description: The SandboxClass.}
    - {name: image, type: string, default: "", description: Any image that the class allows.}
    - {name: size, type: string, default: "", description: Resources by name.}
    - {name: memory, type: string, default: "", description: The memory limit.}
    - {name: scratch, type: string, default: "", description: Room for the workspace and all that the code writes.}
    - {name: privileges, type: string, default: "", description: "None, Root or Engine."}
    - {name: disk, type: string, default: "", description: "With privileges: room for files, in place of scratch."}
    - {name: network, type: string, default: "", description: "None, Loopback or Proxy."}
    - {name: allow, type: string, default: "", description: "Hosts that it may reach, separated by spaces or commas."}
    - {name: presets, type: string, default: "", description: "Lists of hosts by name, likewise."}
    - {name: credentials, type: string, default: "", description: "Each as VARIABLE=SECRET[/KEY], likewise."}
    - {name: timeoutSeconds, type: string, default: "", description: How long the code may run.}
    - {name: maxDownload, type: string, default: 1Gi, description: The most that the reports may hold.}
    - {name: resultBytes, type: string, default: "800", description: "Room for the result stdout, once encoded as JSON."}
  results:
    - {name: stdout, type: string, description: Standard output. A cut is marked.}
    - {name: exitCode, type: string, description: Empty where the code has none.}
    - {name: reason, type: string, description: "Completed, or why not."}
  image: localhost/sandboxrun/cli:0.1.0
  command: [sandboxrun, step]
  workingDir: $(params.path)
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  env:
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: SANDBOXRUN_UPLOAD, value: .}
    - {name: SANDBOXRUN_CODE, value: $(params.code)}
    - {name: SANDBOXRUN_STDIN, value: $(params.stdin)}
    - {name: SANDBOXRUN_LANGUAGE, value: $(params.language)}
    - {name: SANDBOXRUN_DOWNLOAD, value: $(params.reports)}
    - {name: SANDBOXRUN_CLASS_NAME, value: $(params.className)}
    - {name: SANDBOXRUN_IMAGE, value: $(params.image)}
    - {name: SANDBOXRUN_SIZE, value: $(params.size)}
    - {name: SANDBOXRUN_MEMORY, value: $(params.memory)}
    - {name: SANDBOXRUN_SCRATCH, value: $(params.scratch)}
    - {name: SANDBOXRUN_PRIVILEGES, value: $(params.privileges)}
    - {name: SANDBOXRUN_DISK, value: $(params.disk)}
    - {name: SANDBOXRUN_NETWORK, value: $(params.network)}
    - {name: SANDBOXRUN_ALLOW, value: $(params.allow)}
    - {name: SANDBOXRUN_PRESETS, value: $(params.presets)}
    - {name: SANDBOXRUN_CREDENTIALS, value: $(params.credentials)}
    - {name: SANDBOXRUN_TIMEOUT_SECONDS, value: $(params.timeoutSeconds)}
    - {name: SANDBOXRUN_MAX_DOWNLOAD_BYTES, value: $(params.maxDownload)}
    - {name: SANDBOXRUN_RESULT_BYTES, value: $(params.resultBytes)}
    - {name: SANDBOXRUN_STDOUT_FILE, value: $(step.results.stdout.path)}
    - {name: SANDBOXRUN_EXIT_CODE_FILE, value: $(step.results.exitCode.path)}
    - {name: SANDBOXRUN_REASON_FILE, value: $(step.results.reason.path)}
