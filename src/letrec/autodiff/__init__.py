"""Reverse-mode differentiation, from typed first-order IR to the same.

In order: `single_exit` copies the functions, `flow` and `activity` find what depends on the
differentiated arguments, `sweep` applies the `rules` and saves `residuals`, and `gradient` puts
the two sweeps behind the code that prepares the `arguments`.
"""

from letrec.autodiff.gradient import differentiate

__all__ = ["differentiate"]
