"""Copies of functions that run for many items at once, with a stack for each value that varies.

`variation` finds those values, `limits` refuses what cannot be done, `forms` gives the values their
types, and `functions` writes the copies. What has no rule in `vectorize.axis` is left to `singly`,
and `division` lets the items of a recursion part ways.
"""
