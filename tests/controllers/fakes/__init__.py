"""The cluster that the real controllers run against in this tier."""
