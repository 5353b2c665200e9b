"""From a Python function to untyped graph IR."""
