"""What the operator and the proxy share: logs, probes, metrics and certificates."""
