"""The operator's side of the egress proxy."""
