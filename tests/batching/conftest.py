import pytest

from letrec.primitives.array import MATMUL


@pytest.fixture
def products():
    """The operands' shapes of each product that the interpreter runs."""
    shapes, meaning = [], MATMUL.meaning

    def noting(node, a, b):
        shapes.append((a.shape, b.shape))
        return meaning(node, a, b)

    object.__setattr__(MATMUL, "meaning", noting)
    yield shapes
    object.__setattr__(MATMUL, "meaning", meaning)
