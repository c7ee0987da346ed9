"""The SDK. It imports no Kubernetes library, as that alone takes longer than a warm run and the rest together."""
