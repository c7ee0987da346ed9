# As release 0.1.0 stored them. Add objects, and never edit one.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxPool
metadata:
  name: pandas
spec:
  language: python
  maxAgeSeconds: 7200
  network:
    mode: Loopback
  preload:
  - json
  replicas: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-25T19:04:15.000Z'
    message: 1 of 1 Pods are ready.
    reason: Full
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T19:04:15.000Z'
    message: ''
    reason: Full
    status: 'False'
    type: Reconciling
  - lastTransitionTime: '2026-12-25T19:04:11.000Z'
    message: ''
    reason: Full
    status: 'False'
    type: Stalled
  observedGeneration: 1
  readyReplicas: 1
  replicas: 1
  selector: sandboxrun.dev/pool-uid=21e161f4-4676-4d96-9234-90c2a5398ad7
