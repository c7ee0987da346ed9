"""Pure decisions and builders. Time, settings and observations arrive as arguments."""
