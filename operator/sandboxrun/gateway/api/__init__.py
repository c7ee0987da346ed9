"""The routes. Each translates between HTTP and a call of the SDK, and has no rule about what a key may do."""
