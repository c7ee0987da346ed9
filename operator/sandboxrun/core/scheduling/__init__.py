"""Decides which workload gets the next Pod."""
