"""Differentiation, from typed first-order IR to the same.

`requests` finds what is asked for. In both modes, `flow` and `activity` find what depends on the
differentiated `arguments`, and scalar operations go by their `partials`. `forward` is forward
mode. For reverse mode, `single_exit` copies the functions, `sweep` applies the `rules` and saves
`residuals`, and `gradient` calls the two sweeps. A rule of the user's reaches the other mode by
`transposition`. What runs a function again, `replays` or a checkpoint's `rewinding`, keeps a
`journal`, and is built on generated `walks` over values.
"""

from letrec.autodiff.requests import differentiate

__all__ = ["differentiate"]
