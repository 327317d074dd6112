"""The agent's own HTTP server."""
