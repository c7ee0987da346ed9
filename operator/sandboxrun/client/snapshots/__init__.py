"""Snapshots on the client's side. They are the work of hostile code, so nothing here unpacks one."""
