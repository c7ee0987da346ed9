# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxsessions.sandboxrun.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: sandboxrun.dev
  scope: Namespaced
  names:
    kind: SandboxSession
    plural: sandboxsessions
    singular: sandboxsession
    shortNames:
    - sbs
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Keeps one sandbox for many runs and for attached clients.
        required:
        - spec
        properties:
          spec:
            description: The sandbox, and how long to keep it. Only `suspend` and `network.allow` can change.
            type: object
            x-kubernetes-validations:
            - fieldPath: .suspend
              message: needs spec.storage, to keep the files
              rule: '!self.?suspend.orValue(false) || has(self.storage)'
            - fieldPath: .onPodLoss
              message: needs spec.storage, to keep the files
              rule: self.?onPodLoss.orValue('') != 'Suspend' || has(self.storage)
            - fieldPath: .idleAction
              message: needs spec.storage, to keep the files
              rule: self.?idleAction.orValue('') != 'Suspend' || has(self.storage)
            - fieldPath: .language
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.language) ? has(oldSelf.language) && self.language == oldSelf.language : !has(oldSelf.language)'
            - fieldPath: .idleTimeoutSeconds
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.idleTimeoutSeconds) ? has(oldSelf.idleTimeoutSeconds) && self.idleTimeoutSeconds == oldSelf.idleTimeoutSeconds
                : !has(oldSelf.idleTimeoutSeconds)'
            - fieldPath: .idleAction
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.idleAction) ? has(oldSelf.idleAction) && self.idleAction == oldSelf.idleAction : !has(oldSelf.idleAction)'
            - fieldPath: .lifetimeSeconds
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.lifetimeSeconds) ? has(oldSelf.lifetimeSeconds) && self.lifetimeSeconds == oldSelf.lifetimeSeconds
                : !has(oldSelf.lifetimeSeconds)'
            - fieldPath: .storage
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.storage) ? has(oldSelf.storage) && self.storage == oldSelf.storage : !has(oldSelf.storage)'
            - fieldPath: .onPodLoss
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.onPodLoss) ? has(oldSelf.onPodLoss) && self.onPodLoss == oldSelf.onPodLoss : !has(oldSelf.onPodLoss)'
            - fieldPath: .className
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className : !has(oldSelf.className)'
            - fieldPath: .image
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)'
            - fieldPath: .size
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.size) ? has(oldSelf.size) && self.size == oldSelf.size : !has(oldSelf.size)'
            - fieldPath: .resources
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.resources) ? has(oldSelf.resources) && self.resources == oldSelf.resources : !has(oldSelf.resources)'
            - fieldPath: .mounts
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.mounts) ? has(oldSelf.mounts) && self.mounts == oldSelf.mounts : !has(oldSelf.mounts)'
            - fieldPath: .privileges
              message: 'cannot change once the session exists: create a new session'
              rule: 'has(self.privileges) ? has(oldSelf.privileges) && self.privileges == oldSelf.privileges : !has(oldSelf.privileges)'
            - fieldPath: .network
              message: can change only in allow, and only in mode Proxy
              rule: 'has(self.network) ? has(oldSelf.network) && (self.network == oldSelf.network || (has(self.network.mode)
                ? has(oldSelf.network.mode) && self.network.mode == oldSelf.network.mode : !has(oldSelf.network.mode)) &&
                (has(self.network.presets) ? has(oldSelf.network.presets) && self.network.presets == oldSelf.network.presets
                : !has(oldSelf.network.presets)) && (has(self.network.credentials) ? has(oldSelf.network.credentials) && self.network.credentials
                == oldSelf.network.credentials : !has(oldSelf.network.credentials)) && (self.network.?mode.orValue('''') ==
                ''Proxy'' || has(self.network.allow) || has(self.network.presets) || has(self.network.credentials)) && (oldSelf.network.?mode.orValue('''')
                == ''Proxy'' || has(oldSelf.network.allow) || has(oldSelf.network.presets) || has(oldSelf.network.credentials)))
                : !has(oldSelf.network)'
            properties:
              language:
                description: 'The language whose image is used, and the default of the session''s runs. Default: the class''s.'
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              idleTimeoutSeconds:
                description: 'The session is idle after this long with no run, attached work or background process. Default:
                  from the class.'
                maximum: 2592000
                minimum: 5
                type: integer
              idleAction:
                description: 'What becomes of an idle session. `Suspend` needs `storage`, and the next use wakes it. Default:
                  `End`.'
                enum:
                - End
                - Suspend
                type: string
              lifetimeSeconds:
                description: 'The session ends this long after it became Ready, or was last resumed. Default: from the class.'
                maximum: 2592000
                minimum: 5
                type: integer
              storage:
                description: Keep `/workspace` and `HOME` on a claim, and with `privileges` a snapshot. It is deleted with
                  the session.
                required:
                - size
                type: object
                properties:
                  size:
                    description: The size of the claim.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                  storageClassName:
                    description: 'The claim''s StorageClass. Default: the cluster''s.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
              suspend:
                description: True removes the Pod and keeps the files. False brings a new Pod. Suspending needs `storage`.
                type: boolean
              onPodLoss:
                description: 'What becomes of a Ready session whose Pod dies. `Suspend` needs `storage`. Default: `End`.'
                enum:
                - End
                - Suspend
                type: string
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
            description: Whether the session can be used, and why not.
            type: object
            properties:
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes. -1 until the operator has seen the object.
                maximum: 9007199254740991
                minimum: -1
                type: integer
              phase:
                description: Where the session stands. `Ended` is final.
                enum:
                - Pending
                - Ready
                - Suspended
                - Ended
                type: string
              reason:
                description: What the session waits for, or why it ended.
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              message:
                description: 'For a person: what happened, and what to change.'
                maxLength: 4096
                type: string
              startTime:
                description: When the session first became Ready.
                format: date-time
                maxLength: 40
                type: string
              expiryTime:
                description: When the lifetime of a Ready session is over.
                format: date-time
                maxLength: 40
                type: string
              idleTimeoutSeconds:
                description: The idle timeout that applies to a Ready session.
                maximum: 2592000
                minimum: 5
                type: integer
              completionTime:
                description: When the session ended.
                format: date-time
                maxLength: 40
                type: string
              claimName:
                description: The claim of `spec.storage`.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              baseImage:
                description: The image that the session's snapshots belong to. A session with `privileges` resumes on no other.
                required:
                - name
                - id
                type: object
                properties:
                  name:
                    description: The image, as the Pod named it.
                    maxLength: 512
                    pattern: ^[A-Za-z0-9][-._/:@A-Za-z0-9]*$
                    type: string
                  id:
                    description: The node's ID of the image.
                    maxLength: 4096
                    type: string
              snapshotError:
                description: Why the latest suspend saved no snapshot. The claim then has the one before.
                maxLength: 4096
                type: string
              deniedHosts:
                description: The first 20 hosts that the proxy refused.
                maxItems: 20
                type: array
                items:
                  required:
                  - host
                  - count
                  type: object
                  properties:
                    host:
                      description: The host, with its port. A name that was refused at its lookup has no port.
                      maxLength: 261
                      type: string
                    count:
                      description: How often the proxy refused the host.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    reason:
                      description: 'The latest cause: `NotListed`, `NotAllowedByClass`, `PrivateAddress`, `HostMismatch`,
                        `InvalidHost` or

                        `PortInUse`.'
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                      type: string
              sandbox:
                description: The Pod that serves the session.
                required:
                - podName
                - podUID
                - runtimeClassName
                - resources
                type: object
                properties:
                  podName:
                    description: The Pod's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  podUID:
                    description: The Pod's UID.
                    maxLength: 64
                    type: string
                  instance:
                    description: The random ID of the one runner process that may be sent the code.
                    maxLength: 64
                    type: string
                  warm:
                    description: Whether the Pod came from a SandboxPool.
                    type: boolean
                  className:
                    description: 'For a run in a session: the session''s class.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  runtimeClassName:
                    description: The RuntimeClass.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  imageID:
                    description: The node's ID of the image that ran. With an injected runner, this may be set a second after
                      the ending.
                    maxLength: 4096
                    type: string
                  resources:
                    description: The limits in force.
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
              conditions:
                description: '`Ready`, `Finished`, and kstatus''s `Reconciling` and `Stalled`.'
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
