"""Relay's operators: their attributes, their static shapes, and which function computes each."""

from letrec.relay.operators import elementwise, neural, shapes  # noqa: F401  (registers them)
from letrec.relay.operators.table import OPERATORS, Operation, attribute_values, unknown_operator

__all__ = ["OPERATORS", "Operation", "attribute_values", "unknown_operator"]
