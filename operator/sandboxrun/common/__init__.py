"""Constants and text helpers that every part shares. Nothing here imports pydantic, so the client starts quickly."""
