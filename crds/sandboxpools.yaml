# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxpools.sandboxrun.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: sandboxrun.dev
  scope: Namespaced
  names:
    kind: SandboxPool
    plural: sandboxpools
    singular: sandboxpool
    shortNames:
    - sbp
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Desired
      type: integer
      jsonPath: .spec.replicas
    - name: Ready
      type: integer
      jsonPath: .status.readyReplicas
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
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
        description: Keeps unused sandboxes ready, for the runs of its namespace that have their shape.
        required:
        - spec
        properties:
          spec:
            description: The shape of the Pods, and how many to keep. Every field can change.
            type: object
            properties:
              replicas:
                default: 1
                description: How many unused Pods to keep ready.
                maximum: 1000
                minimum: 0
                type: integer
              language:
                description: 'The language whose image is used and whose interpreter is started. Default: the class''s `defaultLanguage`.'
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              preload:
                description: Python modules to import ahead of the run.
                maxItems: 64
                type: array
                items:
                  maxLength: 200
                  pattern: ^[_A-Za-z][_A-Za-z0-9]*([.][_A-Za-z][_A-Za-z0-9]*)*$
                  type: string
              maxAgeSeconds:
                default: 3600
                description: The age at which an unused Pod is replaced.
                maximum: 604800
                minimum: 10
                type: integer
              className:
                description: 'The SandboxClass that gives defaults and ceilings. Default: `default`.'
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              image:
                description: 'Any Linux image that the class allows. Its entry point is not run. Default: the language''s
                  image.'
                maxLength: 512
                pattern: ^[A-Za-z0-9][-._/:@A-Za-z0-9]*$
                type: string
              size:
                description: 'One of the class''s `sizes`: resources and a timeout by name.'
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              resources:
                description: Limits. Each one that is left out comes from `size`, or else from the class.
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
                    description: Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The files are
                      held in memory.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                  disk:
                    description: 'With `privileges`, in place of `scratch`: space for all that the code writes, at least `16Mi`.'
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
              mounts:
                description: Volumes to mount.
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
                items:
                  required:
                  - claimName
                  - path
                  type: object
                  properties:
                    claimName:
                      description: A PersistentVolumeClaim in this namespace, labelled `sandboxrun.dev/use`.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    subPath:
                      description: 'The folder of the claim to mount. Default: all of it.'
                      maxLength: 512
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be relative: drop the leading ''/'''
                        rule: '!self.startsWith(''/'')'
                      - message: must not contain '..'
                        rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    path:
                      description: Where the volume appears in the sandbox.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must begin with '/'
                        rule: self.startsWith('/')
                      - message: must not contain '..'
                        rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    readOnly:
                      description: 'Whether to mount it read-only. Default: true. False needs the label `sandboxrun.dev/use:
                        write` on the claim.'
                      type: boolean
              network:
                description: What the code may do on the network.
                type: object
                x-kubernetes-validations:
                - fieldPath: .mode
                  message: must be Proxy, or left out, beside allow, presets and credentials
                  rule: '!has(self.mode) || self.mode == ''Proxy'' || !(has(self.allow) || has(self.presets) || has(self.credentials))'
                properties:
                  mode:
                    description: '`None` (the default): no IP sockets. `Loopback`: nothing leaves. `Proxy`: implied by the
                      other fields.'
                    enum:
                    - None
                    - Loopback
                    - Proxy
                    type: string
                  allow:
                    description: 'Allowed hosts: `HOST` or `*.SUFFIX`, on ports 80 and 443 unless `:PORT` follows. A session''s
                      list can change.'
                    maxItems: 128
                    type: array
                    items:
                      maxLength: 261
                      type: string
                      x-kubernetes-validations:
                      - message: must be HOST or *.SUFFIX, with an optional :PORT and without a scheme or path
                        rule: self.matches(r'^((\*\.)?[-_.A-Za-z0-9]+|\[[.:0-9A-Fa-f]+\])(:[0-9]{1,5})?$')
                  presets:
                    description: Lists of hosts that the class names, such as `balanced`.
                    maxItems: 16
                    type: array
                    items:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                      type: string
                  credentials:
                    description: Secrets that the code may use, and cannot read.
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - env
                    x-kubernetes-list-type: map
                    items:
                      required:
                      - secretName
                      - key
                      - env
                      type: object
                      properties:
                        secretName:
                          description: A Secret in this namespace, annotated `sandboxrun.dev/hosts`. Those hosts are allowed,
                            too.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        key:
                          description: The key of the value in that object.
                          maxLength: 253
                          pattern: ^[-._A-Za-z0-9]+$
                          type: string
                        env:
                          description: The variable that gets a placeholder, which the proxy replaces in the headers of requests
                            to those hosts.
                          maxLength: 253
                          pattern: ^[-._A-Za-z][-._A-Za-z0-9]*$
                          type: string
              privileges:
                description: '`Root`: the code is root, on a writable image. `Engine`: it also has Docker. The class must
                  allow either.'
                enum:
                - None
                - Root
                - Engine
                type: string
          status:
            description: How full the pool is.
            type: object
            properties:
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes. -1 until the operator has seen the object.
                maximum: 9007199254740991
                minimum: -1
                type: integer
              replicas:
                default: 0
                description: Unused Pods, ready or not.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              readyReplicas:
                default: 0
                description: Unused Pods that have proven their isolation, are connected to the operator, and have loaded
                  `preload`.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              selector:
                description: The label selector of the unused Pods.
                maxLength: 4096
                type: string
              conditions:
                description: '`Ready` (true when the pool is full), and kstatus''s `Reconciling` and `Stalled`.'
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
