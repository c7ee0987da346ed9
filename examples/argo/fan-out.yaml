# Runs several scripts over one large CSV, and gathers every result. It needs an artifact repository.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: fan-out-}
spec:
  serviceAccountName: sandboxrun-argo
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: data
            templateRef: {name: sandboxrun, template: full}
            arguments:
              parameters:
                - name: code
                  value: |
                    with open("output/sales.csv", "w") as file:
                        print("region,amount", file=file)
                        file.writelines(f"region-{row % 4},{row % 100}\n" for row in range(2_000_000))
        - - name: analyse
            templateRef: {name: sandboxrun, template: full}
            withItems:
              - "import pandas as pd; print(pd.read_csv('input/sales.csv').amount.sum())"
              - "print(sum(1 for line in open('input/sales.csv')) - 1)"
              - "import csv; print(next(csv.DictReader(open('input/sales.csv')))['price'])"
            arguments:
              parameters:
                - {name: code, value: "{{item}}"}
                # Argo gathers the outputs of steps that succeeded only, even with continueOn.
                - {name: allowFailure, value: "true"}
              artifacts:
                - {name: input, from: "{{steps.data.outputs.artifacts.output}}"}
        - - name: gather
            templateRef: {name: sandboxrun, template: light}
            arguments:
              parameters:
                # Argo evaluates tags that it finds in a parameter. Gather from artifacts if the scripts may be hostile.
                - {name: stdin, value: "{{steps.analyse.outputs.parameters}}"}
                - name: code
                  value: |
                    import json, sys
                    for result in json.load(sys.stdin):
                        print(result["reason"], result["exitCode"], result["stdout"].strip())
