# As release 0.1.0 stored them. Add objects, and never edit one.
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxClass
metadata:
  name: released
spec:
  allowedImages:
  - library/*
  defaultLanguage: python
  languages:
    dev:
      command:
      - python
      fileName: main.py
      image: registry.example/sandboxrun/dev:55eaa46593ed02d7
      runnerIncluded: true
    python:
      command:
      - python
      fileName: main.py
      image: registry.example/sandboxrun/python:1e11d4f1d07bec77
      runnerIncluded: true
    shell:
      command:
      - sh
      fileName: main.sh
      image: registry.example/sandboxrun/python:1e11d4f1d07bec77
      runnerIncluded: true
  output:
    logBytes: 8388608
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
  pod:
    imagePullPolicy: IfNotPresent
    labels:
      team: a
    annotations:
      note: b
    nodeSelector:
      pool: sandboxes
    tolerations:
    - key: sandboxes
      operator: Exists
      effect: NoSchedule
    priorityClassName: low
    imagePullSecrets:
    - name: pull
  resources:
    default:
      cpu: '1'
      memory: 512Mi
      processes: 64
      scratch: 128Mi
    max:
      cpu: '16'
      memory: 32Gi
      processes: 2048
      scratch: 16Gi
    mountedFileSize: 1Gi
    requests:
      cpuPercent: 5
      memoryPercent: 25
  runtimeClassName: gvisor
  sessions:
    defaultIdleSeconds: 900
    defaultLifetimeSeconds: 14400
    maxLifetimeSeconds: 86400
    maxStorage: 10Gi
  sizes:
    large:
      resources:
        cpu: '8'
        memory: 16Gi
        processes: 1024
        scratch: 4096Mi
      timeoutSeconds: 1800
    medium:
      resources:
        cpu: '4'
        memory: 8Gi
        processes: 512
        scratch: 2048Mi
      timeoutSeconds: 600
    micro:
      resources:
        cpu: '1'
        memory: 2Gi
        processes: 128
        scratch: 512Mi
      timeoutSeconds: 60
    small:
      resources:
        cpu: '2'
        memory: 4Gi
        processes: 256
        scratch: 1024Mi
      timeoutSeconds: 300
    xl:
      resources:
        cpu: '16'
        memory: 32Gi
        processes: 2048
        scratch: 8192Mi
      timeoutSeconds: 3600
  timeouts:
    defaultSeconds: 60
    defaultStartSeconds: 1800
    maxSeconds: 3600
    maxStartSeconds: 86400
  ttl:
    allowKeep: true
    defaultSeconds: 3600
    maxSeconds: 604800
    minSeconds: 10
  unsafeSkipProofs:
    kernel: false
    network: false
  user:
    fromPlatform: false
    gid: 1000
    uid: 1000
  env:
  - name: A
    value: b
status:
  conditions:
  - lastTransitionTime: '2026-12-25T18:58:27.000Z'
    message: ''
    reason: Usable
    status: 'True'
    type: Ready
  observedGeneration: 1
---
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxClass
metadata:
  name: compiled
spec:
  allowedImages:
  - library/*
  defaultLanguage: python
  env:
  - name: A
    value: b
  languages:
    c:
      command:
      - sh
      - -c
      - cc "$0" && exec ./a.out "$@"
      fileName: main.c
      forCases:
        compile:
        - cc
        run:
        - ./a.out
      image: registry.example/sandboxrun/dev:55eaa46593ed02d7
      runnerIncluded: true
    dev:
      command:
      - python
      fileName: main.py
      image: registry.example/sandboxrun/dev:55eaa46593ed02d7
      runnerIncluded: true
    python:
      command:
      - python
      fileName: main.py
      image: registry.example/sandboxrun/python:1e11d4f1d07bec77
      runnerIncluded: true
    shell:
      command:
      - sh
      fileName: main.sh
      image: registry.example/sandboxrun/python:1e11d4f1d07bec77
      runnerIncluded: true
  output:
    logBytes: 8388608
    outputsBytes: 524288
    stderrBytes: 32768
    stdoutBytes: 65536
  pod:
    annotations:
      note: b
    imagePullPolicy: IfNotPresent
    imagePullSecrets:
    - name: pull
    labels:
      team: a
    nodeSelector:
      pool: sandboxes
    priorityClassName: low
    tolerations:
    - effect: NoSchedule
      key: sandboxes
      operator: Exists
  resources:
    default:
      cpu: '1'
      memory: 512Mi
      processes: 64
      scratch: 128Mi
    max:
      cpu: '16'
      memory: 32Gi
      processes: 2048
      scratch: 16Gi
    mountedFileSize: 1Gi
    requests:
      cpuPercent: 5
      memoryPercent: 25
  runtimeClassName: gvisor
  sessions:
    defaultIdleSeconds: 900
    defaultLifetimeSeconds: 14400
    maxLifetimeSeconds: 86400
    maxStorage: 10Gi
  sizes:
    large:
      resources:
        cpu: '8'
        memory: 16Gi
        processes: 1024
        scratch: 4096Mi
      timeoutSeconds: 1800
    medium:
      resources:
        cpu: '4'
        memory: 8Gi
        processes: 512
        scratch: 2048Mi
      timeoutSeconds: 600
    micro:
      resources:
        cpu: '1'
        memory: 2Gi
        processes: 128
        scratch: 512Mi
      timeoutSeconds: 60
    small:
      resources:
        cpu: '2'
        memory: 4Gi
        processes: 256
        scratch: 1024Mi
      timeoutSeconds: 300
    xl:
      resources:
        cpu: '16'
        memory: 32Gi
        processes: 2048
        scratch: 8192Mi
      timeoutSeconds: 3600
  timeouts:
    defaultSeconds: 60
    defaultStartSeconds: 1800
    maxSeconds: 3600
    maxStartSeconds: 86400
  ttl:
    allowKeep: true
    defaultSeconds: 3600
    maxSeconds: 604800
    minSeconds: 10
  unsafeSkipProofs:
    kernel: false
    network: false
  user:
    fromPlatform: false
    gid: 1000
    uid: 1000
status:
  conditions:
  - lastTransitionTime: '2026-12-25T18:58:27.000Z'
    message: ''
    reason: Usable
    status: 'True'
    type: Ready
  observedGeneration: 1
