"""The egress proxy. It runs in Pods of its own, has no rights on the API, and denies on any error."""
