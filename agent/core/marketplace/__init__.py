"""What the brokers offer, for people and editors: listings, starters and completion."""
