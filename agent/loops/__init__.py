"""The source, catalog and lifecycle loops, which join the pure core to the adapters."""
