"""Relay's operators: their attributes, their static shapes, and which function computes each."""

from letrec.relay.operators import (  # noqa: F401  (registers them)
    elementwise,
    images,
    indexing,
    layouts,
    neural,
    reductions,
    resizing,
    shapes,
)
from letrec.relay.operators.table import OPERATORS, OperatorUse, attribute_values, unknown_operator

__all__ = ["OPERATORS", "OperatorUse", "attribute_values", "unknown_operator"]
