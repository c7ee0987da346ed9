"""The messages that the operator exchanges with runners and with the proxy. No I/O."""
