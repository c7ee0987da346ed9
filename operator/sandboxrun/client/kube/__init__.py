"""The way to the API server: kubeconfig, credentials, HTTP and WebSockets."""
