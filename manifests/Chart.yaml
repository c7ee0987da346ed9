apiVersion: v2
name: sandboxrun
description: Run untrusted code on Kubernetes, in sandboxes whose isolation is proven.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
