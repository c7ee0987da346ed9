# As release 0.1.0 stored them. Add objects, and never edit one.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: cell
spec:
  code: 'import matplotlib.pyplot as p

    p.figure(figsize=(.1,.1))

    p.show()

    x = 42

    x'
  display: true
  sessionName: notebook
status:
  completionTime: '2026-12-25T19:04:17.643Z'
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:17.000Z'
    message: ''
    reason: Completed
    status: 'True'
    type: Finished
  - lastTransitionTime: '2026-12-25T19:04:17.000Z'
    message: ''
    reason: Completed
    status: 'True'
    type: Succeeded
  - lastTransitionTime: '2026-12-25T19:04:17.000Z'
    message: ''
    reason: Completed
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:12.000Z'
    message: ''
    reason: Completed
    status: 'False'
    type: Stalled
  duration: 2.8s
  exitCode: 0
  figures:
  - bytes: 191
    contentBase64: iVBORw0KGgoAAAANSUhEUgAAAB4AAAAeCAYAAAA7MK6iAAAAOnRFWHRTb2Z0d2FyZQBNYXRwbG90bGliIHZlcnNpb24zLjExLjIsIGh0dHBzOi8vbWF0cGxvdGxpYi5vcmcvgI3uAAAAAAlwSFlzAAAPYQAAD2EBqD+naQAAACtJREFUeJztzTEBAAAIAyC1f+dZwc8HCtBJUg/mIxWLxWKxWCwWi8Vi8c0CMEoEOKXJ/9oAAAAASUVORK5CYII=
    path: figure-1.png
  limits:
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
    timeoutSeconds: 60
  message: The code exited with 0.
  observedGeneration: 1
  peakMemoryBytes: 110161920
  phase: Succeeded
  reason: Completed
  sandbox:
    className: default
    imageID: sha256:b783ac3d653d94cfc802baca937b7ba309a2efba970fb74d856a500d572d93b5
    instance: 7TBKKYNAFP33GTBHM5UAQQBD2G
    podName: sandbox-72e5fe09-cceb-47ba-ada2-6ee5d570ef85
    podUID: cc38daeb-16ff-4369-b6fb-7ddaffe6103c
    resources:
      cpu: '1'
      memory: 400Mi
      processes: 64
      scratch: 128Mi
    runtimeClassName: gvisor
    warm: false
  startTime: '2026-12-25T19:04:14.003Z'
  stateLost: false
  stderr: ''
  stderrBytes: 0
  stderrTruncated: false
  stdout: ''
  stdoutBytes: 0
  stdoutTruncated: false
  timing:
    cpuMs: 2350
    runMs: 2790
    startupMs: 2958
  value: '42'
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: long
spec:
  code: echo going; until [ -e /tmp/go ]; do sleep 1; done; echo done
  language: shell
  timeoutSeconds: 3600
status:
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Started
    status: 'False'
    type: Finished
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Started
    status: Unknown
    type: Succeeded
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Started
    status: 'True'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Started
    status: 'False'
    type: Stalled
  limits:
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
    timeoutSeconds: 3600
  message: The code is running.
  observedGeneration: 1
  phase: Running
  reason: Started
  sandbox:
    imageID: sha256:b783ac3d653d94cfc802baca937b7ba309a2efba970fb74d856a500d572d93b5
    instance: X73NIN5XCOFLD3TNQ5B57TNACB
    podName: sandbox-36fadfef-5348-4eac-85b9-d22c5b1de675
    podUID: 959559fa-8e76-4db3-8c1a-0927d6b789db
    resources:
      cpu: '1'
      memory: 512Mi
      processes: 64
      scratch: 128Mi
    runtimeClassName: gvisor
    warm: false
  startTime: '2026-12-25T19:04:14.914Z'
  timing:
    startupMs: 3823
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: refused
spec:
  cancelWithPod: step
  command:
  - go
  - run
  - main.go
  env:
  - name: T
    valueFrom:
      secretKeyRef:
        key: value
        name: token
  - name: C
    valueFrom:
      configMapKeyRef:
        key: c
        name: settings
  files:
  - configMapKeyRef:
      key: main.go
      name: settings
    path: main.go
  image: golang:1.26
  mounts:
  - claimName: data
    path: /data
    readOnly: true
    subPath: in
status:
  completionTime: '2026-12-25T19:04:11.284Z'
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Rejected
    status: 'True'
    type: Finished
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Rejected
    status: 'False'
    type: Succeeded
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Rejected
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: 'spec.mounts[0].claimName: there is no PersistentVolumeClaim "data". Create it, then offer it with: kubectl -n
      old label --overwrite persistentvolumeclaim data sandboxrun.dev/use=read'
    reason: Rejected
    status: 'True'
    type: Stalled
  message: 'spec.mounts[0].claimName: there is no PersistentVolumeClaim "data". Create it, then offer it with: kubectl -n
    old label --overwrite persistentvolumeclaim data sandboxrun.dev/use=read'
  observedGeneration: 1
  phase: Failed
  reason: Rejected
  stderr: ''
  stderrBytes: 0
  stderrTruncated: false
  stdout: ''
  stdoutBytes: 0
  stdoutTruncated: false
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: report
spec:
  args:
  - one
  className: default
  code: printf 'a\377b'; cat in.csv >&2; cp in.csv out.csv; printf '\377' > out.bin; kill -ABRT $$
  env:
  - name: A
    value: b
  files:
  - content: 'a,b

      '
    path: in.csv
  - contentBase64: AAEC
    executable: true
    path: tool
  language: shell
  network:
    mode: None
  outputs:
  - out.*
  resources:
    cpu: 1
    memory: 256Mi
    processes: 32
    scratch: 16Mi
  size: micro
  startTimeoutSeconds: 300
  stdin: hi
  timeoutSeconds: 30
  ttlSecondsAfterFinished: -1
  workingDir: /workspace
status:
  completionTime: '2026-12-25T19:04:14.933Z'
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:14.000Z'
    message: ''
    reason: Signaled
    status: 'True'
    type: Finished
  - lastTransitionTime: '2026-12-25T19:04:14.000Z'
    message: ''
    reason: Signaled
    status: 'False'
    type: Succeeded
  - lastTransitionTime: '2026-12-25T19:04:14.000Z'
    message: ''
    reason: Signaled
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:14.000Z'
    message: The code was ended by SIGABRT.
    reason: Signaled
    status: 'True'
    type: Stalled
  duration: 586ms
  exitCode: 134
  limits:
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
    timeoutSeconds: 30
  message: The code was ended by SIGABRT.
  observedGeneration: 1
  outputs:
  - bytes: 1
    contentBase64: /w==
    path: out.bin
  - bytes: 4
    content: 'a,b

      '
    path: out.csv
  outputsTruncated: false
  peakMemoryBytes: 16576512
  phase: Failed
  reason: Signaled
  sandbox:
    imageID: sha256:b783ac3d653d94cfc802baca937b7ba309a2efba970fb74d856a500d572d93b5
    instance: DHQUL7MDWC5PONOLXXXGCOCF32
    podName: sandbox-3331ee61-8973-4fbd-9657-d443565b3784
    podUID: 2569e88d-74c4-481b-a289-d5ea9c0b63bb
    resources:
      cpu: '1'
      memory: 256Mi
      processes: 32
      scratch: 16Mi
    runtimeClassName: gvisor
    warm: false
  signal: SIGABRT
  startTime: '2026-12-25T19:04:14.084Z'
  stderr: 'a,b

    '
  stderrBytes: 4
  stderrTruncated: false
  stdout: "a\uFFFDb"
  stdoutBase64: Yf9i
  stdoutBytes: 3
  stdoutTruncated: false
  timing:
    cpuMs: 620
    runMs: 586
    startupMs: 3024
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: limited
spec:
  code: curl https://internal.example/; head -c 200M /dev/zero > a
  language: shell
  network:
    allow:
    - internal.example
status:
  completionTime: '2026-12-29T11:00:02.000Z'
  deniedHosts:
  - count: 1
    host: internal.example:443
    reason: PrivateAddress
  exitCode: 1
  hints:
  - It filled its 128Mi of scratch space (spec.resources.scratch).
  limitsReached:
  - scratch
  message: The code exited with 1. It filled its 128Mi of scratch space (spec.resources.scratch).
  observedGeneration: 1
  phase: Failed
  reason: NonZeroExit
  startTime: '2026-12-29T11:00:01.000Z'
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: compared
spec:
  cases:
  - expectedStdout: a b
  code: print("a  b")
  compare: Words
status:
  cases:
  - cpuMs: 50
    exitCode: 0
    peakMemoryBytes: 16125952
    reason: Completed
    runMs: 65
    stderr: ''
    stdout: 'a  b

      '
  casesPassed: 1
  completionTime: '2026-12-29T18:43:25.039Z'
  conditions:
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: ''
    reason: Completed
    status: 'True'
    type: Finished
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: ''
    reason: Completed
    status: 'True'
    type: Succeeded
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: ''
    reason: Completed
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-29T18:43:21.000Z'
    message: ''
    reason: Completed
    status: 'False'
    type: Stalled
  duration: 949ms
  exitCode: 0
  limits:
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
    timeoutSeconds: 71
  message: 1 of 1 cases passed.
  observedGeneration: 1
  peakMemoryBytes: 16125952
  phase: Succeeded
  reason: Completed
  sandbox:
    imageID: sha256:e5b6015f36877c1283e584db6386877e03e7443bb47c8377d8289d55263611f0
    instance: AZXFZ3446WM5CVI446ZPW34JPB
    podName: sandbox-57901841-c926-4fea-b94c-5a332ec921e7
    podUID: c6d003d9-05d1-4aad-884b-b975b647aa0a
    resources:
      cpu: '1'
      memory: 512Mi
      processes: 64
      scratch: 128Mi
    runtimeClassName: gvisor
    warm: false
  startTime: '2026-12-29T18:43:24.009Z'
  stderr: ''
  stderrBytes: 0
  stderrTruncated: false
  stdout: ''
  stdoutBytes: 0
  stdoutTruncated: false
  timing:
    cpuMs: 50
    runMs: 949
    startupMs: 2699
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: graded
spec:
  caseLimits:
    cpuSeconds: 2
    memory: 64Mi
    processes: 8
    scratch: 1Mi
    timeoutSeconds: 5.5
  cases:
  - args:
    - one
    cpuSeconds: 1.5
    expectedStdout: a
    memory: 32Mi
    name: right
    processes: 4
    scratch: 2Mi
    stdin: a
    timeoutSeconds: 4
  - stdin: bytes
  checker:
    code: assert open('output', 'rb').read() == b'a'
    language: python
    timeoutSeconds: 5
  code: 'import sys

    line = input()

    sys.stdout.buffer.write(b"\xff" if line == "bytes" else line.encode())

    '
  preload:
  - json
  setup:
  - touch
  - made
status:
  cases:
  - cpuMs: 30
    exitCode: 0
    name: right
    peakMemoryBytes: 16158720
    reason: Completed
    runMs: 33
    stderr: ''
    stdout: a
  - cpuMs: 30
    exitCode: 0
    message: 'The checker rejected the output. It said: AssertionError'
    peakMemoryBytes: 16158720
    reason: WrongOutput
    runMs: 40
    stderr: ''
    stdout: "\uFFFD"
    stdoutBase64: /w==
  casesPassed: 1
  completionTime: '2026-12-29T18:43:25.906Z'
  conditions:
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: ''
    reason: WrongOutput
    status: 'True'
    type: Finished
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: ''
    reason: WrongOutput
    status: 'False'
    type: Succeeded
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: ''
    reason: WrongOutput
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-29T18:43:25.000Z'
    message: '1 of 2 cases passed. Case 2: The checker rejected the output. It said:
      AssertionError'
    reason: WrongOutput
    status: 'True'
    type: Stalled
  duration: 1.8s
  exitCode: 0
  limits:
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
    timeoutSeconds: 84
  message: '1 of 2 cases passed. Case 2: The checker rejected the output. It said:
    AssertionError'
  observedGeneration: 1
  peakMemoryBytes: 16158720
  phase: Failed
  reason: WrongOutput
  sandbox:
    imageID: sha256:e5b6015f36877c1283e584db6386877e03e7443bb47c8377d8289d55263611f0
    instance: TAZWPYFGVZDWXI57T3IYNTAQKU
    podName: sandbox-82bed2f0-6cab-4614-bedf-df407bef6653
    podUID: b3378f77-879a-4bae-a5af-201caf148c1b
    resources:
      cpu: '1'
      memory: 512Mi
      processes: 64
      scratch: 128Mi
    runtimeClassName: gvisor
    warm: false
  startTime: '2026-12-29T18:43:24.017Z'
  stderr: ''
  stderrBytes: 0
  stderrTruncated: false
  stdout: ''
  stdoutBytes: 0
  stdoutTruncated: false
  timing:
    cpuMs: 60
    runMs: 1841
    startupMs: 2738
