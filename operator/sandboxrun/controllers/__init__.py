"""The operator: it observes, asks `core` what to do, and calls the API."""
