"""The function for a kernel is written once for each form, and serves no kernel of another."""

import numpy as np
from support import agrees

import letrec
from letrec.native.lowering import kernels


def test_kernels_of_one_form_are_written_once(monkeypatch):
    def three(a, b, c):
        return np.tanh(a) * 3.0, np.tanh(b) * 3.0, np.tanh(c) * 3.0

    written, write = [], kernels._Writer.write
    monkeypatch.setattr(kernels._Writer, "write", lambda w: written.append(w) or write(w))
    text = letrec.jit(three).ir(np.ones(30), np.ones(40), np.ones(50), stage="llvm")
    assert len(written) == 1 and text.count("call ccc ptr @kernel.") == 3


def test_kernels_that_differ_in_one_respect_keep_their_own_code():
    def near(a, b, single, table, z):
        return (
            (1 / (a * 0.0 + 1), np.copysign(a, 0.0), np.copysign(b, -0.0), a * 2.0, b * 3.0),
            (a - b, b - a, a + b, single + single, a[::-1] - b, a[::2] - b[::2], a - b[:1]),
            (table.sum(0), table.sum(1), table.max(0), table[:, 0] - table[:, 1]),
            (
                table[:, 1] - table[:, 0],
                table[:, 2] - table[:, 0],
                z.real - z.imag,
                z.imag - z.real,
            ),
        )

    random = np.random.default_rng(0)
    a, b, table = random.normal(size=40), random.normal(size=40), random.normal(size=(40, 12))
    agrees(near, "native", (a, b, a.astype(np.float32), table, a + 1j * b))
