"""The boundary: calls from Python, conversion of its objects, and calls back into it."""
