import numpy as np
import pytest

from letrec.primitives.array import MATMUL
from letrec.primitives.scalar import SIN


def noting_shapes(primitive):
    shapes, meaning = [], primitive.meaning

    def noting(node, *operands):
        shapes.append(tuple(map(np.shape, operands)))
        return meaning(node, *operands)

    object.__setattr__(primitive, "meaning", noting)
    yield shapes
    object.__setattr__(primitive, "meaning", meaning)


@pytest.fixture
def products():
    """The operands' shapes of each product that the interpreter runs."""
    yield from noting_shapes(MATMUL)


@pytest.fixture
def sines():
    """The same for each sine, whether of a number or in a kernel."""
    yield from noting_shapes(SIN)
