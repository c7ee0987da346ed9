# As release 0.1.0 stored them. Add objects, and never edit one.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxSession
metadata:
  name: notebook
spec:
  idleTimeoutSeconds: 7200
  language: python
  lifetimeSeconds: 9000
  network:
    mode: Loopback
  resources:
    memory: 400Mi
status:
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:13.000Z'
    message: ''
    reason: Ready
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Ready
    status: 'False'
    type: Finished
  - lastTransitionTime: '2026-12-25T19:04:13.000Z'
    message: ''
    reason: Ready
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Ready
    status: 'False'
    type: Stalled
  expiryTime: '2026-12-25T21:34:13.976Z'
  idleTimeoutSeconds: 7200
  message: The sandbox is ready.
  observedGeneration: 1
  phase: Ready
  reason: Ready
  sandbox:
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
  startTime: '2026-12-25T19:04:13.976Z'
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxSession
metadata:
  name: stored
spec:
  storage:
    size: 1Gi
    storageClassName: fast
  suspend: true
status:
  claimName: sandbox-df1035d6-3d63-4291-bd8a-b8cc0a059ece
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Suspended
    status: 'False'
    type: Ready
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Suspended
    status: 'False'
    type: Finished
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Suspended
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Suspended
    status: 'False'
    type: Stalled
  message: The files are kept. Set spec.suspend to false to resume.
  observedGeneration: 1
  phase: Suspended
  reason: Suspended
