"""Many mixed runs while the cluster is broken in turn. See docs/contributing.md."""
