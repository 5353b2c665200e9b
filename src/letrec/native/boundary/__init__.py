"""Generated code that turns Python's objects into native values and back."""
