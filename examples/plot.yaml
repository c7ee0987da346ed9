# kubectl get sbr plot -o jsonpath='{.status.outputs[0].contentBase64}' | base64 -d > wave.png
apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxRun
metadata:
  name: plot
spec:
  code: |
    import matplotlib.pyplot as plt
    import numpy as np

    x = np.linspace(0, 20, 400)
    plt.plot(x, np.sin(x) * np.exp(-x / 8))
    plt.title("Drawn in a sandbox")
    plt.savefig("wave.png")
  outputs: ["*.png"]
