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
---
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
---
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
---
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
---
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
