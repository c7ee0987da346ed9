"""Run untrusted code on Kubernetes."""
