"""The HTTP API. It is a layer over the SDK's core, whose requests to Kubernetes all pass `tenants.cluster`."""
