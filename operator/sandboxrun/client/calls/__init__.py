"""What each call of the SDK does. `Client` and `AsyncClient` both run this code."""
