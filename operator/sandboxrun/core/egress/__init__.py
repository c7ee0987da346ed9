"""Decisions for network mode Proxy."""
