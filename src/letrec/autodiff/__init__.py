"""Differentiation, from typed first-order IR to the same.

`requests` finds what is asked for. In both modes, `flow` and `activity` find what depends on the
differentiated `arguments`, and scalar operations go by their `partials`. `forward` and
`reverse` are the modes. What runs a function again, in `replay`, keeps a `journal` and is built
on generated `walks` over values.
"""

from letrec.autodiff.requests import differentiate, fuse_sums, smooth
from letrec.autodiff.segments import bound_tapes

__all__ = ["bound_tapes", "differentiate", "fuse_sums", "smooth"]
