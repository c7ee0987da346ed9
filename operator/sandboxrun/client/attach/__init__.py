"""The way into a session: operations over `pods/exec` to its runner. All that arrives is untrusted."""
