"""Open Service Brokers, through httpx."""
