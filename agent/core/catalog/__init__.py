"""Brokers and their catalogs: publishing classes and plans, and finding them again."""
