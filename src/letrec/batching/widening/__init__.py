"""Copies of functions that run for many items at once, with a stack for each value that varies.

`variation` finds those values, `forms` gives them their types, and `functions` writes the copies.
What has no rule in `batching.axis` is left to `singly`.
"""
