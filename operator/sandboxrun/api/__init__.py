"""Models of the custom resources and of the runner's messages."""
