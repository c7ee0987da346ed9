"""Keys, and what each of them owns and may do."""
