"""The web console. It shows what the commands show, and decides nothing."""
