"""From the trace that `autodiff/sparse` records to a Jacobian.

A new trace becomes a graph, and eliminating that gives a *plan*: the pattern, and the
multiplications that compute the entries from the weights. The `memory` keeps the plan between
calls, or a `colouring` if it is too long. Only its `evaluation` is compiled into the user's
program.
"""
