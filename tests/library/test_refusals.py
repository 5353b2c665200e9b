"""A call whose result would not be NumPy's is a compile error that says why."""

import pytest
from library.harness import Case

import letrec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.zeros(3, like=v)", "this form of `numpy.zeros` is not supported"),
        ("m.ravel('K')", "in the order 'K' is not supported"),
        ("v += cv; v", "cannot cast a result of dtype complex128"),
        ("v[:] = cv; v", "would drop their imaginary parts"),
        ("v[0] = cx; v", "would drop their imaginary parts"),
        ("cv.astype(float)", "would drop their imaginary parts"),
        ("letrec.grad(lambda a: special.struve(a, 1.0))(f)", "derivative"),
        ("np.max(cv)", "the maximum of complex numbers is not supported"),
        ("np.sum(t, (0, int(v[0])))", "`axis` must be known at compile time"),
        ("np.sum(m, keepdims=v[0] > 0)", "must be known at compile time"),
        ("np.sum(bits, out=z)", "an `out` whose dtype is not that of the result"),
        ("np.linalg.qr(m, 'raw')", "with mode 'raw' is not supported"),
        ("np.pad(v, 1, 'mean')", "with mode 'mean' is not supported"),
        ("np.exp(b)", "arithmetic in float16 is not supported"),
        ("np.einsum('ij,jk', v, m)", "too many subscripts"),
    ],
)
def test_what_would_differ_is_refused(text, message):
    case = Case(text)
    with pytest.raises(letrec.CompileError, match=message):
        letrec.jit(case.function, target="interpret")(*case.arguments())
