"""The live folder: keeps a local folder and a session's /workspace equal, and trusts nothing of the sandbox's."""
