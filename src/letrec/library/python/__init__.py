"""The builtins and the standard library."""
