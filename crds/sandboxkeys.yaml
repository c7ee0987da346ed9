# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxkeys.sandboxrun.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: sandboxrun.dev
  scope: Namespaced
  names:
    kind: SandboxKey
    plural: sandboxkeys
    singular: sandboxkey
    shortNames:
    - sbk
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: ID
      type: string
      jsonPath: .spec.id
    - name: Expires
      type: string
      jsonPath: .spec.expiryTime
    - name: Rate
      type: integer
      jsonPath: .spec.requestsPerMinute
    - name: Sandboxes
      type: integer
      jsonPath: .spec.sandboxes
    - name: Classes
      type: string
      jsonPath: .spec.classes
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Lets the holder of one API key use the gateway, in this namespace.
        required:
        - spec
        properties:
          spec:
            description: All but `id` and `hash` can change.
            required:
            - id
            - hash
            type: object
            x-kubernetes-validations:
            - fieldPath: .id
              message: 'cannot change once the key exists: create a new key'
              rule: 'has(self.id) ? has(oldSelf.id) && self.id == oldSelf.id : !has(oldSelf.id)'
            - fieldPath: .hash
              message: 'cannot change once the key exists: create a new key'
              rule: 'has(self.hash) ? has(oldSelf.hash) && self.hash == oldSelf.hash : !has(oldSelf.hash)'
            properties:
              expiryTime:
                description: 'When the key stops working. Default: never.'
                format: date-time
                maxLength: 40
                type: string
              requestsPerMinute:
                default: 1200
                description: At each replica of the gateway. A minute's requests may come at once.
                maximum: 1000000
                minimum: 1
                type: integer
              sandboxes:
                default: 10
                description: Most runs and sessions at once that have a sandbox, or wait for one.
                maximum: 10000
                minimum: 1
                type: integer
              classes:
                default:
                - default
                description: The SandboxClasses that it may name.
                maxItems: 64
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
              secrets:
                description: The Secrets that it may name, as variables or credentials.
                maxItems: 64
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
              configMaps:
                description: The ConfigMaps that it may name.
                maxItems: 64
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
              claims:
                description: The claims that it may mount, beside those of its own sessions.
                maxItems: 64
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
              storageClasses:
                description: The StorageClasses that it may name. It may always use the cluster's default.
                maxItems: 64
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
              e2b:
                description: For sandboxes that are made through [E2B's SDKs](e2b.md).
                type: object
                properties:
                  templates:
                    additionalProperties:
                      type: object
                      properties:
                        className:
                          description: 'The SandboxClass, which must be among the key''s `classes`. Default: `default`.'
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        language:
                          description: 'The language whose image is used. Default: `dev`.'
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                          type: string
                        image:
                          description: Any image that the class allows. Without `privileges`, it must have a `/home/user`
                            that can be written to.
                          maxLength: 512
                          pattern: ^[A-Za-z0-9][-._/:@A-Za-z0-9]*$
                          type: string
                        privileges:
                          description: With `Root`, commands run as the user `user`, who has `sudo`.
                          enum:
                          - None
                          - Root
                          - Engine
                          type: string
                        resources:
                          description: 'Limits. Default: 1Gi of memory and 256 processes, and without root 512Mi of scratch.'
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
                              description: Space for files in `/workspace`, `/tmp` and `HOME` together, at least `1Mi`. The
                                files are held in memory.
                              maxLength: 20
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be a quantity such as 512Mi or 2Gi
                                rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                            disk:
                              description: 'With `privileges`, in place of `scratch`: space for all that the code writes,
                                at least `16Mi`.'
                              maxLength: 20
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be a quantity such as 512Mi or 2Gi
                                rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                        lifetimeSeconds:
                          description: 'No timeout can reach beyond this. Default: the class''s for a session.'
                          maximum: 2592000
                          minimum: 5
                          type: integer
                        storage:
                          description: 'The size of the claim of a paused sandbox or a snapshot. Default: 2Gi.'
                          maxLength: 20
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 512Mi or 2Gi
                            rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                    description: Templates by their names. `base` and `code-interpreter-v1` exist unless they are redefined.
                    maxProperties: 64
                    type: object
                  allow:
                    description: 'The hosts that its sandboxes may reach. Default: none.'
                    maxItems: 128
                    type: array
                    items:
                      maxLength: 261
                      type: string
                      x-kubernetes-validations:
                      - message: must be HOST or *.SUFFIX, with an optional :PORT and without a scheme or path
                        rule: self.matches(r'^((\*\.)?[-_.A-Za-z0-9]+|\[[.:0-9A-Fa-f]+\])(:[0-9]{1,5})?$')
                  publicPorts:
                    description: 'Let anybody reach a sandbox''s ports who knows its ID, unless it was made private. Default:
                      false.'
                    type: boolean
              id:
                description: The key's random ID. What the key makes has it in the label `sandboxrun.dev/key`, and before
                  its name.
                maxLength: 12
                pattern: ^[0-9a-f]{12}$
                type: string
              hash:
                description: The SHA-256 of the key.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
