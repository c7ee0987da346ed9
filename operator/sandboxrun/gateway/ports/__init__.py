"""Serves published ports, each on a host name of its own."""
