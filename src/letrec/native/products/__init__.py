"""Matrix products: compiled once for each machine and dtype."""
