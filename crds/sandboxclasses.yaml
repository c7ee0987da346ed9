# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxclasses.sandboxrun.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: sandboxrun.dev
  scope: Cluster
  names:
    kind: SandboxClass
    plural: sandboxclasses
    singular: sandboxclass
    shortNames:
    - sbc
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Runtime
      type: string
      jsonPath: .spec.runtimeClassName
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: An admin's defaults and ceilings for sandboxes.
        required:
        - spec
        properties:
          spec:
            description: Defaults and ceilings for the sandboxes of this class.
            required:
            - runtimeClassName
            - languages
            type: object
            x-kubernetes-validations:
            - fieldPath: .defaultLanguage
              message: must be a key of languages
              rule: self.defaultLanguage in self.languages
            - fieldPath: .allowedPrivileges
              message: 'needs the kernel proof: remove unsafeSkipProofs.kernel'
              rule: size(self.?allowedPrivileges.orValue([])) == 0 || !self.unsafeSkipProofs.kernel
            properties:
              runtimeClassName:
                description: The RuntimeClass of gVisor or Kata.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              separateScratch:
                default: false
                description: Give `/workspace`, `/tmp` and `HOME` a memory volume each, of the size of `scratch`. Kata needs
                  this.
                type: boolean
              casesShareProc:
                default: false
                description: Let isolated cases list the sandbox's other processes. Kata runs no case without this, and gVisor
                  ignores it.
                type: boolean
              languages:
                additionalProperties:
                  required:
                  - image
                  - command
                  - fileName
                  type: object
                  properties:
                    image:
                      description: The image, unless a run names another. It is allowed whatever `allowedImages` says.
                      maxLength: 512
                      pattern: ^[A-Za-z0-9][-._/:@A-Za-z0-9]*$
                      type: string
                    command:
                      description: What runs the code. The file's name and the run's `args` are added to it.
                      maxItems: 32
                      minItems: 1
                      type: array
                      items:
                        maxLength: 32767
                        type: string
                    fileName:
                      description: The name that the code is saved under.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                      type: string
                    runnerIncluded:
                      default: false
                      description: True if the image has the runner at `/.sandboxrun/runner`, which saves an init container.
                      type: boolean
                    forCases:
                      description: Takes the place of `command` in isolated cases, so that a program is compiled once for
                        all its inputs.
                      required:
                      - compile
                      - run
                      type: object
                      properties:
                        compile:
                          description: What builds the code into the working folder. The file's name is added to it.
                          maxItems: 32
                          minItems: 1
                          type: array
                          items:
                            maxLength: 32767
                            type: string
                        run:
                          description: What starts the built program. The case's `args` are added to it.
                          maxItems: 32
                          minItems: 1
                          type: array
                          items:
                            maxLength: 32767
                            type: string
                    rootImage:
                      description: 'Takes the place of `image` with `privileges: Root`.'
                      maxLength: 512
                      pattern: ^[A-Za-z0-9][-._/:@A-Za-z0-9]*$
                      type: string
                    engineImage:
                      description: 'Takes the place of `image` with `privileges: Engine`. It must have Docker.'
                      maxLength: 512
                      pattern: ^[A-Za-z0-9][-._/:@A-Za-z0-9]*$
                      type: string
                description: What a run's `language` may be, by name.
                maxProperties: 32
                minProperties: 1
                type: object
              defaultLanguage:
                default: python
                description: The language of a run that names none.
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              allowedImages:
                default:
                - library/*
                description: Patterns for a run's `image`, where `*` is any text. The default admits Docker's official images.
                maxItems: 128
                type: array
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
              allowedPrivileges:
                description: 'What a sandbox''s `privileges` may be, beside `None`. Default: neither.'
                maxItems: 2
                type: array
                items:
                  enum:
                  - Root
                  - Engine
                  type: string
              namespaces:
                description: 'Who may use the class. The first entry that matches counts. Default: every namespace, without
                  a limit.'
                maxItems: 512
                type: array
                items:
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: A namespace, or a pattern in which `*` is any text.
                      maxLength: 63
                      pattern: ^[-*a-z0-9]+$
                      type: string
                    maxPods:
                      description: 'Most Pods of this class in each such namespace, warm ones included. Default: no limit.'
                      maximum: 100000
                      minimum: 1
                      type: integer
              resources:
                default:
                  default:
                    cpu: '1'
                    memory: 512Mi
                    processes: 64
                    scratch: 128Mi
                    disk: 4Gi
                  engine:
                    memory: 2Gi
                    processes: 512
                  max:
                    cpu: '16'
                    disk: 64Gi
                    memory: 32Gi
                    processes: 2048
                    scratch: 16Gi
                  requests:
                    cpuPercent: 5
                    memoryPercent: 25
                  mountedFileSize: 1Gi
                description: Limits and requests.
                type: object
                properties:
                  default:
                    default:
                      cpu: '1'
                      memory: 512Mi
                      processes: 64
                      scratch: 128Mi
                      disk: 4Gi
                    description: Limits of a run that names none.
                    type: object
                    properties:
                      cpu:
                        description: CPU limit, at least `100m`. Thread counts of numeric libraries follow it.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 2 or 500m
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(m?)$'')'
                      memory:
                        description: Memory limit, at least `64Mi`. It covers the sandbox's kernel and `scratch` too.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                      processes:
                        description: Most processes and threads at once.
                        maximum: 32768
                        minimum: 8
                        type: integer
                      scratch:
                        description: Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The files
                          are held in memory.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                      disk:
                        description: 'With `privileges`, in place of `scratch`: space for all that the code writes, at least
                          `16Mi`.'
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                  engine:
                    default:
                      memory: 2Gi
                      processes: 512
                    description: 'Limits that take the place of those in `default` with `privileges: Engine`.'
                    type: object
                    properties:
                      cpu:
                        description: CPU limit, at least `100m`. Thread counts of numeric libraries follow it.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 2 or 500m
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(m?)$'')'
                      memory:
                        description: Memory limit, at least `64Mi`. It covers the sandbox's kernel and `scratch` too.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                      processes:
                        description: Most processes and threads at once.
                        maximum: 32768
                        minimum: 8
                        type: integer
                      scratch:
                        description: Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The files
                          are held in memory.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                      disk:
                        description: 'With `privileges`, in place of `scratch`: space for all that the code writes, at least
                          `16Mi`.'
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                  max:
                    default:
                      cpu: '16'
                      memory: 32Gi
                      processes: 2048
                      scratch: 16Gi
                      disk: 64Gi
                    description: The largest limits that a run may have.
                    type: object
                    properties:
                      cpu:
                        description: CPU limit, at least `100m`. Thread counts of numeric libraries follow it.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 2 or 500m
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(m?)$'')'
                      memory:
                        description: Memory limit, at least `64Mi`. It covers the sandbox's kernel and `scratch` too.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                      processes:
                        description: Most processes and threads at once.
                        maximum: 32768
                        minimum: 8
                        type: integer
                      scratch:
                        description: Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The files
                          are held in memory.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                      disk:
                        description: 'With `privileges`, in place of `scratch`: space for all that the code writes, at least
                          `16Mi`.'
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 2Gi
                          rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                  requests:
                    default:
                      cpuPercent: 5
                      memoryPercent: 25
                    description: What the scheduler reserves.
                    type: object
                    properties:
                      cpuPercent:
                        default: 5
                        description: The share of the CPU limit that is reserved on the node.
                        maximum: 100
                        minimum: 1
                        type: integer
                      memoryPercent:
                        default: 25
                        description: The share of the memory limit that is reserved on the node. 100 rules out overcommitment.
                        maximum: 100
                        minimum: 1
                        type: integer
                  mountedFileSize:
                    default: 1Gi
                    description: The largest file that a sandbox with a writable mount or storage may write. Otherwise `scratch`
                      is the bound.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
              sizes:
                additionalProperties:
                  type: object
                  properties:
                    resources:
                      default: {}
                      description: Limits. Those left out are the class's defaults.
                      type: object
                      properties:
                        cpu:
                          description: CPU limit, at least `100m`. Thread counts of numeric libraries follow it.
                          maxLength: 20
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 2 or 500m
                            rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(m?)$'')'
                        memory:
                          description: Memory limit, at least `64Mi`. It covers the sandbox's kernel and `scratch` too.
                          maxLength: 20
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 512Mi or 2Gi
                            rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                        processes:
                          description: Most processes and threads at once.
                          maximum: 32768
                          minimum: 8
                          type: integer
                        scratch:
                          description: Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The files
                            are held in memory.
                          maxLength: 20
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 512Mi or 2Gi
                            rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                        disk:
                          description: 'With `privileges`, in place of `scratch`: space for all that the code writes, at least
                            `16Mi`.'
                          maxLength: 20
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 512Mi or 2Gi
                            rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                    timeoutSeconds:
                      description: The default timeout at this size.
                      maximum: 604800
                      minimum: 1
                      type: integer
                default:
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
                  medium:
                    resources:
                      cpu: '4'
                      memory: 8Gi
                      processes: 512
                      scratch: 2048Mi
                    timeoutSeconds: 600
                  large:
                    resources:
                      cpu: '8'
                      memory: 16Gi
                      processes: 1024
                      scratch: 4096Mi
                    timeoutSeconds: 1800
                  xl:
                    resources:
                      cpu: '16'
                      memory: 32Gi
                      processes: 2048
                      scratch: 8192Mi
                    timeoutSeconds: 3600
                description: What a run's `size` may be, by name.
                maxProperties: 32
                type: object
              timeouts:
                default:
                  defaultSeconds: 60
                  maxSeconds: 3600
                  defaultStartSeconds: 1800
                  maxStartSeconds: 86400
                description: Bounds on time.
                type: object
                properties:
                  defaultSeconds:
                    default: 60
                    description: Default of `timeoutSeconds`.
                    maximum: 604800
                    minimum: 1
                    type: integer
                  maxSeconds:
                    default: 3600
                    description: Largest `timeoutSeconds`.
                    maximum: 604800
                    minimum: 1
                    type: integer
                  defaultStartSeconds:
                    default: 1800
                    description: Default of `startTimeoutSeconds`.
                    maximum: 604800
                    minimum: 1
                    type: integer
                  maxStartSeconds:
                    default: 86400
                    description: Largest `startTimeoutSeconds`.
                    maximum: 604800
                    minimum: 1
                    type: integer
              ttl:
                default:
                  defaultSeconds: 3600
                  minSeconds: 10
                  maxSeconds: 604800
                  allowKeep: true
                description: How long ended runs are kept. Ended sessions are kept for the default.
                type: object
                x-kubernetes-validations:
                - fieldPath: .defaultSeconds
                  message: must lie between minSeconds and maxSeconds
                  rule: self.minSeconds <= self.defaultSeconds && self.defaultSeconds <= self.maxSeconds
                properties:
                  defaultSeconds:
                    default: 3600
                    description: Default of `ttlSecondsAfterFinished`.
                    maximum: 31536000
                    minimum: 0
                    type: integer
                  minSeconds:
                    default: 10
                    description: Smallest `ttlSecondsAfterFinished`. Clients that poll need time to read the result.
                    maximum: 31536000
                    minimum: 0
                    type: integer
                  maxSeconds:
                    default: 604800
                    description: Largest `ttlSecondsAfterFinished`.
                    maximum: 31536000
                    minimum: 0
                    type: integer
                  allowKeep:
                    default: true
                    description: Whether `ttlSecondsAfterFinished` may be -1, which keeps the run for ever.
                    type: boolean
              sessions:
                default:
                  defaultIdleSeconds: 900
                  defaultLifetimeSeconds: 14400
                  maxLifetimeSeconds: 86400
                  maxStorage: 10Gi
                description: Bounds on sessions.
                type: object
                properties:
                  defaultIdleSeconds:
                    default: 900
                    description: Default of `idleTimeoutSeconds`.
                    maximum: 2592000
                    minimum: 5
                    type: integer
                  defaultLifetimeSeconds:
                    default: 14400
                    description: Default of `lifetimeSeconds`.
                    maximum: 2592000
                    minimum: 5
                    type: integer
                  maxLifetimeSeconds:
                    default: 86400
                    description: Largest `lifetimeSeconds`.
                    maximum: 2592000
                    minimum: 5
                    type: integer
                  maxStorage:
                    default: 10Gi
                    description: Largest `storage.size`. 0 rules out storage.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
              output:
                default:
                  stdoutBytes: 65536
                  stderrBytes: 32768
                  outputsBytes: 524288
                  logBytes: 8388608
                description: How much output is kept.
                type: object
                properties:
                  stdoutBytes:
                    default: 65536
                    description: Most bytes of standard output in a status.
                    maximum: 524288
                    minimum: 0
                    type: integer
                  stderrBytes:
                    default: 32768
                    description: Most bytes of standard error in a status.
                    maximum: 524288
                    minimum: 0
                    type: integer
                  outputsBytes:
                    default: 524288
                    description: Most bytes of output files in a status.
                    maximum: 786432
                    minimum: 0
                    type: integer
                  logBytes:
                    default: 8388608
                    description: Most bytes of container log, the runtime's prefix on each line included. 0 keeps output out
                      of logs.
                    maximum: 8388608
                    minimum: 0
                    type: integer
              env:
                description: Environment variables for all code. A run may override them.
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  required:
                  - name
                  - value
                  type: object
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 253
                      pattern: ^[-._A-Za-z][-._A-Za-z0-9]*$
                      type: string
                    value:
                      description: The variable's value.
                      maxLength: 32767
                      type: string
              network:
                default:
                  allowedHosts:
                  - '*:*'
                  presets:
                    balanced:
                    - github.com
                    - api.github.com
                    - codeload.github.com
                    - raw.githubusercontent.com
                    - objects.githubusercontent.com
                    - release-assets.githubusercontent.com
                    - patch-diff.githubusercontent.com
                    - gist.github.com
                    - gist.githubusercontent.com
                    - lfs.github.com
                    - github-cloud.githubusercontent.com
                    - github-cloud.s3.amazonaws.com
                    - media.githubusercontent.com
                    - gitlab.com
                    - bitbucket.org
                    - api.bitbucket.org
                    - codeberg.org
                    - api.anthropic.com
                    - api.openai.com
                    - api.mistral.ai
                    - generativelanguage.googleapis.com
                  maxConnections: 128
                description: Bounds on network mode Proxy.
                type: object
                properties:
                  allowedHosts:
                    default:
                    - '*:*'
                    description: The hosts that allow-lists, presets and credentials may name. Here `*` is any public host,
                      and `:*` any port.
                    maxItems: 256
                    type: array
                    items:
                      maxLength: 261
                      type: string
                  allowedCIDRs:
                    description: 'Private, loopback, link-local and cluster ranges that an allowed host may resolve to. Default:
                      none.'
                    maxItems: 64
                    type: array
                    items:
                      maxLength: 50
                      type: string
                  presets:
                    additionalProperties:
                      maxItems: 256
                      type: array
                      items:
                        maxLength: 261
                        type: string
                    default:
                      balanced:
                      - github.com
                      - api.github.com
                      - codeload.github.com
                      - raw.githubusercontent.com
                      - objects.githubusercontent.com
                      - release-assets.githubusercontent.com
                      - patch-diff.githubusercontent.com
                      - gist.github.com
                      - gist.githubusercontent.com
                      - lfs.github.com
                      - github-cloud.githubusercontent.com
                      - github-cloud.s3.amazonaws.com
                      - media.githubusercontent.com
                      - gitlab.com
                      - bitbucket.org
                      - api.bitbucket.org
                      - codeberg.org
                      - api.anthropic.com
                      - api.openai.com
                      - api.mistral.ai
                      - generativelanguage.googleapis.com
                    description: Named lists of hosts, for a sandbox's `network.presets`. The list `balanced` exists unless
                      it is redefined.
                    maxProperties: 32
                    type: object
                  maxConnections:
                    default: 128
                    description: Most open connections of one sandbox, at each replica of the proxy.
                    maximum: 1024
                    minimum: 1
                    type: integer
                  trustedCAs:
                    description: Certificates in PEM that the proxy and the sandboxes trust beside the public ones.
                    maxLength: 65536
                    type: string
                  upstreamProxy:
                    description: A company's proxy, through which all connections then go.
                    required:
                    - url
                    type: object
                    properties:
                      url:
                        description: The proxy's URL, such as `http://proxy.example:3128`. The proxy must accept CONNECT to
                          each allowed port.
                        maxLength: 300
                        pattern: ^https?://[-.A-Za-z0-9]+:[0-9]{1,5}/?$
                        type: string
                      secretName:
                        description: A Secret in SandboxRun's own namespace, with a `username` and a `password`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      resolvesNames:
                        default: false
                        description: Send this proxy host names instead of checked addresses. It must then refuse private
                          addresses itself.
                        type: boolean
                      bypass:
                        description: Hosts to reach directly, written as in `allowedHosts`.
                        maxItems: 256
                        type: array
                        items:
                          maxLength: 261
                          type: string
              user:
                default:
                  uid: 1000
                  gid: 1000
                  fromPlatform: false
                description: Who the code runs as.
                type: object
                properties:
                  uid:
                    default: 1000
                    description: The user that the code runs as.
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  gid:
                    default: 1000
                    description: The group that the code runs as.
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  fromPlatform:
                    default: false
                    description: Leave `uid` and `gid` to an admission controller that assigns them, as on OpenShift.
                    type: boolean
              pod:
                default:
                  imagePullPolicy: IfNotPresent
                description: Placement and metadata of the Pods.
                type: object
                properties:
                  nodeSelector:
                    additionalProperties:
                      maxLength: 317
                      type: string
                    description: Labels that the node must have.
                    maxProperties: 64
                    type: object
                  tolerations:
                    description: Taints that the node may have.
                    maxItems: 32
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The taint's key.
                          maxLength: 317
                          type: string
                        operator:
                          description: How to compare the taint's value.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: The taint's value.
                          maxLength: 317
                          type: string
                        effect:
                          description: The taint's effect.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
                          description: How long to tolerate `NoExecute`.
                          maximum: 9007199254740991
                          minimum: 0
                          type: integer
                  affinity:
                    description: A Pod's `affinity`, passed on as it is.
                    maxProperties: 3
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  priorityClassName:
                    description: The Pods' PriorityClass.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  imagePullSecrets:
                    description: Credentials for pulling images.
                    maxItems: 16
                    type: array
                    items:
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: A Secret in the namespace of the run.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                  imagePullPolicy:
                    default: IfNotPresent
                    description: When to pull the Pods' images.
                    enum:
                    - IfNotPresent
                    - Always
                    - Never
                    type: string
                  labels:
                    additionalProperties:
                      maxLength: 317
                      type: string
                    description: Labels for every Pod. The operator's own take precedence.
                    maxProperties: 64
                    type: object
                  inheritLabels:
                    description: Keys of the labels that a Pod takes from its run, session or pool, say for chargeback. `labels`
                      outranks them.
                    maxItems: 16
                    type: array
                    items:
                      maxLength: 317
                      type: string
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: Annotations for every Pod. The operator's own take precedence.
                    maxProperties: 64
                    type: object
              unsafeSkipProofs:
                default:
                  kernel: false
                  network: false
                description: Proofs of isolation to skip. Use this only on clusters that run trusted code.
                type: object
                properties:
                  kernel:
                    default: false
                    description: Start code without proof that its Pod has a kernel of its own.
                    type: boolean
                  network:
                    default: false
                    description: Start code without proof that NetworkPolicy is enforced on its Pod.
                    type: boolean
          status:
            description: Whether runs can use the class.
            type: object
            properties:
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes. -1 until the operator has seen the object.
                maximum: 9007199254740991
                minimum: -1
                type: integer
              conditions:
                description: '`Ready` is true when the RuntimeClass exists and the defaults lie within the ceilings.'
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: The aspect that this condition is about.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause of `status`, as one word for programs.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                      type: string
                    message:
                      default: ''
                      description: The cause of `status`, as text for a person.
                      maxLength: 4096
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      maxLength: 40
                      type: string
            default:
              observedGeneration: -1
