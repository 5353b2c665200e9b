"""Type inference: from a Python callable and its arguments to typed, first-order IR."""
