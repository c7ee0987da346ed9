"""Tries the production checklist on a cluster, in real sandboxes."""
