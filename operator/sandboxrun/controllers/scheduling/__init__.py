"""Gives workloads their Pods."""
