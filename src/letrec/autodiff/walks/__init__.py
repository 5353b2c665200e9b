"""Generated code that walks values of any type."""
