"""Where the SDK's code runs: one event loop on a background thread, and a few threads for work that blocks."""
