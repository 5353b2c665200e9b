"""What a derivative and the spectral decompositions under it tell each other about ties.

`library/ties.py` has the method. These are variables of one call that no copy of the arguments
takes along, and that differentiation passes over.
"""

from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import FLOAT, NONE

VARIABLES = {
    "gap": "the least relative gap between the values of a spectrum whose vectors have tangents",
    "nested": "one if a derivative has been taken inside this one",
    "step": "how far to split ties, relative to the spectrum; negative to raise at the least gap",
    "held": "values below this share of their spectrum are split only where they are divided by",
    "probing": "one if the terms that would cancel are to be kept from it",
}
"""All are floats, and start at zero."""

GET_TIES = Primitive("ties.get", lambda node: FLOAT, effect=Effect.READ | Effect.WRITE)
"""`ties.get[variable]()`. Differentiation ends by giving the variables a home."""
SET_TIES = Primitive("ties.set", lambda node: NONE, effect=Effect.READ | Effect.WRITE)
"""`ties.set[variable](value)`."""
