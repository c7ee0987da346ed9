"""Events, metrics and the audit log."""
