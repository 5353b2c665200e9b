"""Reverse mode: `sweep` applies the `rules` and saves `residuals`, and `gradient` runs it."""
