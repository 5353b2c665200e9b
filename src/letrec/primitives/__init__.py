"""The primitives of typed IR, each with its type rule, NumPy meaning and effects.

None of them checks its operands at run time. Bounds, shapes and overflow are tested by `check`
nodes of their own, so that arithmetic is free to move or go.
"""
