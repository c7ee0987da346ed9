apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: pandas-csv
spec:
  code: |
    import pandas as pd

    sales = pd.read_csv("sales.csv")
    print(sales.groupby("region")["revenue"].agg(["sum", "mean"]))
  files:
    - path: sales.csv
      content: |
        region,month,revenue
        north,1,120
        north,2,150
        south,1,90
        south,2,140
        west,1,200
