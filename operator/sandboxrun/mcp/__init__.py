"""The MCP server, a thin layer over the SDK. It needs the extra `mcp`."""
