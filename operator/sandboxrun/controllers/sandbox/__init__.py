"""Creates, observes and deletes sandboxes."""
