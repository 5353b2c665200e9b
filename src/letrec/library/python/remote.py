"""Searches of Python's own dict or set, by a stand-in that has not been filled from it yet."""

from letrec.frontend.ops import Intrinsic

is_remote = Intrinsic("is_remote")
"""`(table, key)`: whether this search is to use the two that follow. It must be tested at once."""
has_key = Intrinsic("has_key")
value_at = Intrinsic("value_at")
