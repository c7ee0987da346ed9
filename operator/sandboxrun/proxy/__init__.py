"""The egress proxy. It runs in Pods of its own, has no rights on the Kubernetes API, and refuses on any error.

`listener` accepts a sandbox's connection, and finds the sandbox's grant in `grant_cache`. `connection` checks each step
against `policy`, and dials. The bytes then pass through `tunnels` untouched, or through `mitm` if we must read them.
"""
