"""What a coding agent needs in a sandbox: its kit, its key, and the user's package indexes."""
