"""Everything that touches mitmproxy. It parses HTTP and TLS for us, and makes none of the decisions."""
