"""Python's objects as the compiler sees them."""
