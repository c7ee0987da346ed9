"""What our long-running processes share: logs, probes and metrics."""
