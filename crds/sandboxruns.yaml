# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxruns.sandboxrun.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: sandboxrun.dev
  scope: Namespaced
  names:
    kind: SandboxRun
    plural: sandboxruns
    singular: sandboxrun
    shortNames:
    - sbr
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
    - name: Exit
      type: integer
      jsonPath: .status.exitCode
    - name: Duration
      type: string
      jsonPath: .status.duration
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Passed
      type: integer
      jsonPath: .status.casesPassed
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Runs code once in an isolated Pod, and holds its result.
        required:
        - spec
        properties:
          spec:
            description: What to run, and in what kind of sandbox. Only `ttlSecondsAfterFinished` and `cancel` can change.
            type: object
            x-kubernetes-validations:
            - message: set exactly one of code and command
              rule: '[has(self.code), has(self.command)].exists_one(set, set)'
            - message: 'code, command, args, stdin, env, files and cases are too large: together they may hold 524288 characters.
                Put large data in a ConfigMap (files[].configMapKeyRef) or on a claim (mounts)'
              rule: '(has(self.code) ? size(self.code) : 0) + (has(self.stdin) ? size(self.stdin) : 0) + (has(self.command)
                ? self.command.map(item, size(item)).sum() : 0) + (has(self.args) ? self.args.map(item, size(item)).sum()
                : 0) + (has(self.env) ? self.env.map(item, (has(item.value) ? size(item.value) : 0)).sum() : 0) + (has(self.files)
                ? self.files.map(item, (has(item.content) ? size(item.content) : 0) + (has(item.contentBase64) ? size(item.contentBase64)
                : 0)).sum() : 0) + (has(self.cases) ? self.cases.map(item, (has(item.stdin) ? size(item.stdin) : 0) + (has(item.expectedStdout)
                ? size(item.expectedStdout) : 0)).sum() : 0) <= 524288'
            - fieldPath: .cancel
              message: cannot be taken back
              rule: '!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)'
            - fieldPath: .standalone
              message: needs sessionName
              rule: '!has(self.standalone) || has(self.sessionName)'
            - fieldPath: .display
              message: needs code that is not standalone
              rule: '!self.?display.orValue(false) || has(self.code) && !self.?standalone.orValue(false)'
            - fieldPath: .cases
              message: cannot go with stdin, outputs, workingDir or display. Each case has a stdin of its own
              rule: '!has(self.cases) || !(has(self.stdin) || has(self.outputs) || has(self.workingDir) || has(self.display))'
            - fieldPath: .cases
              message: is needed by caseLimits, compare, checker, setup and preload
              rule: has(self.cases) || !(has(self.caseLimits) || has(self.compare) || has(self.checker) || has(self.setup)
                || has(self.preload))
            - fieldPath: .cases
              message: 'need a read-only image: remove privileges. To have packages, save a session as an image'
              rule: '!has(self.cases) || self.?privileges.orValue(''None'') == ''None'''
            - fieldPath: .user
              message: cannot go with display or cases
              rule: '!has(self.user) || !(has(self.display) || has(self.cases))'
            - fieldPath: .className
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.className)'
            - fieldPath: .image
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.image)'
            - fieldPath: .size
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.size)'
            - fieldPath: .resources
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.resources)'
            - fieldPath: .mounts
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.mounts)'
            - fieldPath: .network
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.network)'
            - fieldPath: .privileges
              message: 'comes from the session: remove it, or sessionName'
              rule: '!has(self.sessionName) || !has(self.privileges)'
            - fieldPath: .code
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.code) ? has(oldSelf.code) && self.code == oldSelf.code : !has(oldSelf.code)'
            - fieldPath: .language
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.language) ? has(oldSelf.language) && self.language == oldSelf.language : !has(oldSelf.language)'
            - fieldPath: .command
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.command) ? has(oldSelf.command) && self.command == oldSelf.command : !has(oldSelf.command)'
            - fieldPath: .args
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.args) ? has(oldSelf.args) && self.args == oldSelf.args : !has(oldSelf.args)'
            - fieldPath: .stdin
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.stdin) ? has(oldSelf.stdin) && self.stdin == oldSelf.stdin : !has(oldSelf.stdin)'
            - fieldPath: .env
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env)'
            - fieldPath: .files
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.files) ? has(oldSelf.files) && self.files == oldSelf.files : !has(oldSelf.files)'
            - fieldPath: .outputs
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.outputs) ? has(oldSelf.outputs) && self.outputs == oldSelf.outputs : !has(oldSelf.outputs)'
            - fieldPath: .workingDir
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.workingDir) ? has(oldSelf.workingDir) && self.workingDir == oldSelf.workingDir : !has(oldSelf.workingDir)'
            - fieldPath: .user
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : !has(oldSelf.user)'
            - fieldPath: .timeoutSeconds
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.timeoutSeconds) ? has(oldSelf.timeoutSeconds) && self.timeoutSeconds == oldSelf.timeoutSeconds
                : !has(oldSelf.timeoutSeconds)'
            - fieldPath: .startTimeoutSeconds
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.startTimeoutSeconds) ? has(oldSelf.startTimeoutSeconds) && self.startTimeoutSeconds == oldSelf.startTimeoutSeconds
                : !has(oldSelf.startTimeoutSeconds)'
            - fieldPath: .sessionName
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.sessionName) ? has(oldSelf.sessionName) && self.sessionName == oldSelf.sessionName : !has(oldSelf.sessionName)'
            - fieldPath: .standalone
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.standalone) ? has(oldSelf.standalone) && self.standalone == oldSelf.standalone : !has(oldSelf.standalone)'
            - fieldPath: .display
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.display) ? has(oldSelf.display) && self.display == oldSelf.display : !has(oldSelf.display)'
            - fieldPath: .cancelWithPod
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.cancelWithPod) ? has(oldSelf.cancelWithPod) && self.cancelWithPod == oldSelf.cancelWithPod :
                !has(oldSelf.cancelWithPod)'
            - fieldPath: .cases
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.cases) ? has(oldSelf.cases) && self.cases == oldSelf.cases : !has(oldSelf.cases)'
            - fieldPath: .caseLimits
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.caseLimits) ? has(oldSelf.caseLimits) && self.caseLimits == oldSelf.caseLimits : !has(oldSelf.caseLimits)'
            - fieldPath: .compare
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.compare) ? has(oldSelf.compare) && self.compare == oldSelf.compare : !has(oldSelf.compare)'
            - fieldPath: .checker
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.checker) ? has(oldSelf.checker) && self.checker == oldSelf.checker : !has(oldSelf.checker)'
            - fieldPath: .setup
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.setup) ? has(oldSelf.setup) && self.setup == oldSelf.setup : !has(oldSelf.setup)'
            - fieldPath: .preload
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.preload) ? has(oldSelf.preload) && self.preload == oldSelf.preload : !has(oldSelf.preload)'
            - fieldPath: .className
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className : !has(oldSelf.className)'
            - fieldPath: .image
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)'
            - fieldPath: .size
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.size) ? has(oldSelf.size) && self.size == oldSelf.size : !has(oldSelf.size)'
            - fieldPath: .resources
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.resources) ? has(oldSelf.resources) && self.resources == oldSelf.resources : !has(oldSelf.resources)'
            - fieldPath: .mounts
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.mounts) ? has(oldSelf.mounts) && self.mounts == oldSelf.mounts : !has(oldSelf.mounts)'
            - fieldPath: .network
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.network) ? has(oldSelf.network) && self.network == oldSelf.network : !has(oldSelf.network)'
            - fieldPath: .privileges
              message: 'cannot change once the run exists: create a new run'
              rule: 'has(self.privileges) ? has(oldSelf.privileges) && self.privileges == oldSelf.privileges : !has(oldSelf.privileges)'
            properties:
              code:
                description: Source text. It is saved under the language's file name, and run with the language's command.
                maxLength: 524288
                type: string
              language:
                description: 'One of the class''s `languages`. Default: the class''s `defaultLanguage`.'
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              command:
                description: A program and its arguments, in place of `code`. No shell is involved.
                maxItems: 256
                minItems: 1
                type: array
                items:
                  maxLength: 32767
                  type: string
              args:
                description: Arguments for the code, or further ones for the command.
                maxItems: 256
                type: array
                items:
                  maxLength: 32767
                  type: string
              stdin:
                description: Standard input, which is closed after this text.
                maxLength: 524288
                type: string
              env:
                description: Environment variables. They override the class's and the image's.
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set only one of value and valueFrom
                    rule: '!(has(self.value) && has(self.valueFrom))'
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 253
                      pattern: ^[-._A-Za-z][-._A-Za-z0-9]*$
                      type: string
                    value:
                      description: 'The variable''s value, as written: `$(NAME)` is not expanded.'
                      maxLength: 32767
                      type: string
                    valueFrom:
                      description: Where to read the variable's value.
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secretKeyRef and configMapKeyRef
                        rule: '[has(self.secretKeyRef), has(self.configMapKeyRef)].exists_one(set, set)'
                      properties:
                        secretKeyRef:
                          description: A key of a Secret.
                          required:
                          - name
                          - key
                          type: object
                          properties:
                            name:
                              description: 'An object in this namespace, labelled `sandboxrun.dev/use: read`.'
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            key:
                              description: The key of the value in that object.
                              maxLength: 253
                              pattern: ^[-._A-Za-z0-9]+$
                              type: string
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          required:
                          - name
                          - key
                          type: object
                          properties:
                            name:
                              description: 'An object in this namespace, labelled `sandboxrun.dev/use: read`.'
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            key:
                              description: The key of the value in that object.
                              maxLength: 253
                              pattern: ^[-._A-Za-z0-9]+$
                              type: string
              files:
                description: Files to write before the code starts.
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
                items:
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of content, contentBase64 and configMapKeyRef
                    rule: '[has(self.content), has(self.contentBase64), has(self.configMapKeyRef)].exists_one(set, set)'
                  properties:
                    path:
                      description: The file's path under the working folder. Folders are made as needed.
                      maxLength: 512
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be relative: drop the leading ''/'''
                        rule: '!self.startsWith(''/'')'
                      - message: must not contain '..'
                        rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    content:
                      description: The file's text.
                      maxLength: 524288
                      type: string
                    contentBase64:
                      description: The file's bytes in base64, which may be wrapped over lines.
                      maxLength: 524288
                      type: string
                    configMapKeyRef:
                      description: A key of a ConfigMap, in `data` or `binaryData`.
                      required:
                      - name
                      - key
                      type: object
                      properties:
                        name:
                          description: 'An object in this namespace, labelled `sandboxrun.dev/use: read`.'
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        key:
                          description: The key of the value in that object.
                          maxLength: 253
                          pattern: ^[-._A-Za-z0-9]+$
                          type: string
                    executable:
                      description: 'Whether the file may be run. Default: false.'
                      type: boolean
              outputs:
                description: Globs under the working folder to return, after a failure or timeout too. `**` spans folders.
                maxItems: 32
                type: array
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be relative: drop the leading ''/'''
                    rule: '!self.startsWith(''/'')'
                  - message: must not contain '..'
                    rule: '!self.matches(''(^|/)[.][.](/|$)'')'
              workingDir:
                description: 'The working folder. Default: `/workspace`.'
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must begin with '/'
                  rule: self.startsWith('/')
                - message: must not contain '..'
                  rule: '!self.matches(''(^|/)[.][.](/|$)'')'
              user:
                description: 'With `privileges`: the image''s user to run as, as `USER[:GROUP]`. The code gets a new process.
                  Default: root.'
                maxLength: 128
                pattern: ^[_A-Za-z0-9][-._$A-Za-z0-9]*(:[_A-Za-z0-9][-._$A-Za-z0-9]*)?$
                type: string
              timeoutSeconds:
                description: 'How long the code may run. Default: from `size`, or else from the class. `cases` add their own.'
                maximum: 604800
                minimum: 1
                type: integer
              startTimeoutSeconds:
                description: 'How long queueing, scheduling and pulling may take. Default: from the class.'
                maximum: 604800
                minimum: 1
                type: integer
              ttlSecondsAfterFinished:
                description: How long to keep the ended run, within the class's bounds. -1 keeps it for ever. This field can
                  change.
                maximum: 31536000
                minimum: -1
                type: integer
              cancel:
                description: Set this to true to end the run. It cannot be set back.
                type: boolean
              sessionName:
                description: Run in this SandboxSession, after its earlier runs. The session then decides all the fields of
                  the sandbox.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              standalone:
                description: 'In a session: run `code` as it would run without one, from a file in the working folder and
                  in a new process.'
                type: boolean
              display:
                description: Run Python `code` as a notebook cell, and return `status.value`, `status.figures` and `status.results`.
                type: boolean
              cancelWithPod:
                description: Cancel the run, within seconds, once this Pod of its namespace has ended or is gone.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              cases:
                description: Run the code once for each of these, isolated from the others, and judge each output.
                maxItems: 200
                minItems: 1
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: A name for the case in the status.
                      maxLength: 100
                      minLength: 1
                      type: string
                    stdin:
                      description: Standard input.
                      maxLength: 524288
                      type: string
                    args:
                      description: Arguments, after the run's own.
                      maxItems: 32
                      type: array
                      items:
                        maxLength: 32767
                        type: string
                    expectedStdout:
                      description: The right output. Without it and without a checker, a case passes if it exits with 0.
                      maxLength: 524288
                      type: string
                    timeoutSeconds:
                      description: 'How long the case may run, such as `2` or `0.5`. Default: 10.'
                      maximum: 86400
                      minimum: 0.001
                      type: number
                    cpuSeconds:
                      description: 'The most CPU time of all the case''s processes. Default: no limit.'
                      maximum: 86400
                      minimum: 0.001
                      type: number
                    memory:
                      description: 'The most memory of all the case''s processes. Default: what the sandbox has.'
                      maxLength: 20
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a quantity such as 512Mi or 2Gi
                        rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                    processes:
                      description: 'Most processes and threads at once. Default: the sandbox''s.'
                      maximum: 32768
                      minimum: 1
                      type: integer
                    scratch:
                      description: 'Space for the case''s own files. Default: the sandbox''s.'
                      maxLength: 20
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a quantity such as 512Mi or 2Gi
                        rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
              caseLimits:
                description: The limits of each case that has none of its own.
                type: object
                properties:
                  timeoutSeconds:
                    description: 'How long the case may run, such as `2` or `0.5`. Default: 10.'
                    maximum: 86400
                    minimum: 0.001
                    type: number
                  cpuSeconds:
                    description: 'The most CPU time of all the case''s processes. Default: no limit.'
                    maximum: 86400
                    minimum: 0.001
                    type: number
                  memory:
                    description: 'The most memory of all the case''s processes. Default: what the sandbox has.'
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
                  processes:
                    description: 'Most processes and threads at once. Default: the sandbox''s.'
                    maximum: 32768
                    minimum: 1
                    type: integer
                  scratch:
                    description: 'Space for the case''s own files. Default: the sandbox''s.'
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 2Gi
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+|[0-9]*[.][0-9]+)(k|M|G|T|Ki|Mi|Gi|Ti|)$'')'
              compare:
                description: '`Trimmed` ignores white space at the end of lines and of the output, and is the default. `Words`
                  ignores all.'
                enum:
                - Trimmed
                - Exact
                - Words
                type: string
              checker:
                description: Judges each case's output, in place of `compare`.
                required:
                - code
                type: object
                properties:
                  code:
                    description: A program that gets the files `input`, `output` and `answer`. It exits with 0 to accept,
                      and 1 or 2 to reject.
                    maxLength: 524288
                    type: string
                  language:
                    description: 'One of the class''s `languages` that the run''s image can serve. Default: `python`.'
                    maxLength: 63
                    pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                    type: string
                  timeoutSeconds:
                    description: 'How long it may take for each case. Default: 10.'
                    maximum: 86400
                    minimum: 0.001
                    type: number
              setup:
                description: A command, such as a compiler, that runs once before the cases. They share the files that it
                  leaves.
                maxItems: 256
                minItems: 1
                type: array
                items:
                  maxLength: 32767
                  type: string
              preload:
                description: Python modules to import once, and not in each case.
                maxItems: 64
                type: array
                items:
                  maxLength: 200
                  pattern: ^[_A-Za-z][_A-Za-z0-9]*([.][_A-Za-z][_A-Za-z0-9]*)*$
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
            description: The run's progress. The ending and all its results arrive in one write.
            type: object
            properties:
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes. -1 until the operator has seen the object.
                maximum: 9007199254740991
                minimum: -1
                type: integer
              phase:
                description: Where the run stands.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
              reason:
                description: What the run waits for, or why it ended.
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              message:
                description: 'For a person: what happened, and what to change.'
                maxLength: 4096
                type: string
              hints:
                description: The remarks in `message`, one by one, without its first sentence and its note on cut output.
                maxItems: 16
                type: array
                items:
                  maxLength: 4096
                  type: string
              limitsReached:
                description: 'The limits that the sandbox saw the code reach: `memory`, `processes`, `scratch`, `disk`, `fileSize`.'
                maxItems: 16
                type: array
                items:
                  maxLength: 63
                  pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                  type: string
              exitCode:
                description: 'The code''s exit code: 128 + n after signal n. Absent where it is not known.'
                maximum: 255
                minimum: 0
                type: integer
              signal:
                description: The signal that ended the code, such as `SIGABRT`.
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              stdout:
                description: Standard output. If it is over the cap, this is its beginning, directly followed by its end.
                maxLength: 1048576
                type: string
              stdoutBytes:
                description: How many bytes were written to standard output in all.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              stdoutTruncated:
                description: Whether `stdout` was cut.
                type: boolean
              stdoutBase64:
                description: The kept bytes in base64, only where they are not UTF-8.
                maxLength: 1048576
                type: string
              stderr:
                description: Standard error. If it is over the cap, this is its beginning, directly followed by its end.
                maxLength: 1048576
                type: string
              stderrBytes:
                description: How many bytes were written to standard error in all.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              stderrTruncated:
                description: Whether `stderr` was cut.
                type: boolean
              stderrBase64:
                description: The kept bytes in base64, only where they are not UTF-8.
                maxLength: 1048576
                type: string
              outputs:
                description: The files that match `spec.outputs`.
                maxItems: 100
                type: array
                items:
                  required:
                  - path
                  - bytes
                  type: object
                  properties:
                    path:
                      description: The file's path under the working folder.
                      maxLength: 4096
                      type: string
                    bytes:
                      description: The file's size in bytes.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    content:
                      description: The file's text, if it is UTF-8.
                      maxLength: 1048576
                      type: string
                    contentBase64:
                      description: The file's bytes in base64, if it is not UTF-8.
                      maxLength: 1048576
                      type: string
                    omitted:
                      description: True if the content is left out, because it did not fit or the file is not a regular one.
                      type: boolean
              outputsTruncated:
                description: True if more files may match than are listed.
                type: boolean
              value:
                description: 'With `display`: the `repr` of the code''s last expression, unless that is None. A cut is marked
                  in it.'
                maxLength: 1048576
                type: string
              figures:
                description: 'With `display`: the first 20 images that the cell showed, as PNG. They get what `outputs` leaves
                  of its cap.'
                maxItems: 20
                type: array
                items:
                  required:
                  - path
                  - bytes
                  type: object
                  properties:
                    path:
                      description: The file's path under the working folder.
                      maxLength: 4096
                      type: string
                    bytes:
                      description: The file's size in bytes.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    content:
                      description: The file's text, if it is UTF-8.
                      maxLength: 1048576
                      type: string
                    contentBase64:
                      description: The file's bytes in base64, if it is not UTF-8.
                      maxLength: 1048576
                      type: string
                    omitted:
                      description: True if the content is left out, because it did not fit or the file is not a regular one.
                      type: boolean
              results:
                description: 'With `display`: the first 100 things that the cell displayed, in order. They get what is left
                  of that cap.'
                maxItems: 100
                type: array
                items:
                  required:
                  - data
                  type: object
                  properties:
                    data:
                      additionalProperties:
                        maxLength: 1048576
                        type: string
                      description: The content by MIME type, such as `text/plain` and `text/html`. JSON is text, and a JPEG
                        is in base64.
                      maxProperties: 8
                      type: object
                    figure:
                      description: 'If the result has a PNG: its `path` in `status.figures`.'
                      maxLength: 4096
                      type: string
                    omitted:
                      description: The MIME types whose content did not fit.
                      maxItems: 8
                      type: array
                      items:
                        maxLength: 100
                        pattern: ^[a-z]+/[-+.a-z0-9]+$
                        type: string
              resultsOmitted:
                description: How many more things the cell displayed, past the 100 results or the 20 figures.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              cases:
                description: The verdict of each of `spec.cases`, in order. Their output shares the cap of output files.
                maxItems: 200
                type: array
                items:
                  required:
                  - reason
                  type: object
                  properties:
                    name:
                      description: The case's name, if it has one.
                      maxLength: 100
                      minLength: 1
                      type: string
                    reason:
                      description: The verdict. `Completed` means that the case passed, and `NotStarted` that the run ended
                        before its turn.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                      type: string
                    message:
                      description: 'For a person: why the case did not pass.'
                      maxLength: 4096
                      type: string
                    limitsReached:
                      description: The limits that the case reached, as for a run.
                      maxItems: 16
                      type: array
                      items:
                        maxLength: 63
                        pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                        type: string
                    exitCode:
                      description: 'The exit code: 128 + n after signal n.'
                      maximum: 255
                      minimum: 0
                      type: integer
                    stdout:
                      description: The beginning of standard output.
                      maxLength: 1048576
                      type: string
                    stdoutTruncated:
                      description: True if `stdout` was cut.
                      type: boolean
                    stdoutBase64:
                      description: The kept bytes in base64, only where they are not UTF-8.
                      maxLength: 1048576
                      type: string
                    stderr:
                      description: The end of standard error, up to 2 KiB.
                      maxLength: 1048576
                      type: string
                    stderrTruncated:
                      description: True if `stderr` was cut.
                      type: boolean
                    stderrBase64:
                      description: The kept bytes in base64, only where they are not UTF-8.
                      maxLength: 1048576
                      type: string
                    runMs:
                      description: How long the case ran.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    cpuMs:
                      description: The CPU time of all its processes.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    peakMemoryBytes:
                      description: Its peak resident memory.
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
              casesPassed:
                description: How many of the cases passed.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              startTime:
                description: When the code was started. If an ended run lacks this, its code never started, and a retry is
                  safe.
                format: date-time
                maxLength: 40
                type: string
              completionTime:
                description: When the run ended.
                format: date-time
                maxLength: 40
                type: string
              duration:
                description: How long the code ran, as text for a person. `timing.runMs` has the number.
                maxLength: 63
                pattern: ^[A-Za-z0-9][-+._A-Za-z0-9]*$
                type: string
              timing:
                description: Where the time went.
                type: object
                properties:
                  startupMs:
                    description: The time from the run's creation until its sandbox was ready for the code.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  runMs:
                    description: How long the code ran.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  cpuMs:
                    description: The CPU time of all the code's processes.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
              peakMemoryBytes:
                description: Peak resident memory of the code's largest process.
                maximum: 9007199254740991
                minimum: 0
                type: integer
              stateLost:
                description: 'In a session: Python''s variables were lost, during this run or since the Python run before
                  it.'
                type: boolean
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
              sequence:
                description: The order of a waiting run among the runs that were created in the same second.
                maxLength: 20
                pattern: ^[0-9]+$
                type: string
              limits:
                description: The timeout and caps that the code was started with.
                required:
                - timeoutSeconds
                - stdoutBytes
                - stderrBytes
                - outputsBytes
                type: object
                properties:
                  timeoutSeconds:
                    description: How long the code may run.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  stdoutBytes:
                    description: Most bytes of standard output that are kept.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  stderrBytes:
                    description: Most bytes of standard error that are kept.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  outputsBytes:
                    description: Most bytes of output files that are kept.
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
              sandbox:
                description: The Pod that serves this run.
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
                description: '`Finished` (true at every ending), `Succeeded`, and kstatus''s `Reconciling` and `Stalled`.'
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
