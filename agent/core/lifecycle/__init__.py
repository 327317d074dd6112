"""From an instance or a binding to the next step at its broker. Start reading at `decide`."""
