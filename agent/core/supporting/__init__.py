"""Resources of other kinds, which a source syncs beside its declarations if it names them."""
