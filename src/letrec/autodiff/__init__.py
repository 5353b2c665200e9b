"""Differentiation, from typed first-order IR to the same.

`requests` finds what is asked for. In both modes, `flow` and `activity` find what depends on the
differentiated `arguments`, and scalar operations go by their `partials`. `forward` is forward
mode. For reverse mode, `single_exit` copies the functions, `sweep` applies the `rules` and saves
`residuals`, and `gradient` calls the two sweeps.
"""

from letrec.autodiff.requests import differentiate

__all__ = ["differentiate"]
