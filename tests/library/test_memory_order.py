"""Results lie in memory as NumPy's do wherever that can be seen, and at no cost elsewhere."""

import copy
import itertools

import numpy as np
import pytest
from library.harness import assert_same, compiled, define, memory_order, memory_orders, outcome
from library.inputs import FLOATS, VARIANTS
from support import Programs, agrees

import letrec

program = Programs()
C = np.arange(12.0).reshape(3, 4)
MATRICES = C, np.asfortranarray(C), C.T, C[:1].T


@program(*MATRICES)
def write_through_ravel(a):
    made = np.zeros_like(a), a * 2, np.array(a), a.astype(int), a.copy(), np.hstack([a, a])
    for each in made:
        each.ravel()[0] = -1
        each.T.reshape(-1)[1] = -2
    return [each.tolist() for each in made]


@program(*MATRICES)
def write_behind_a_flat_view(a):
    doubled = halved(a.T) * 4
    flat = doubled.ravel()
    doubled[0, 0] = 7
    return flat[0]


def halved(a):
    return a / 2


@program(*MATRICES)
def ask_about_sharing(a):
    b = np.exp(a)
    try:
        (a + 1).reshape(-1, copy=False)
    except ValueError:
        return None
    return np.may_share_memory(b, b.T.ravel())


@program(*MATRICES)
def carry_through_a_loop_and_a_list(a):
    states = [a]
    for _ in range(3):
        states.append(states[-1] - states[-1].mean(0))
    last = np.concatenate(states)
    last.ravel()[:] = 0
    return last.sum(0).tolist(), abs(last).sum()


@pytest.mark.parametrize(("function", "calls"), program)
def test_views_and_copies_are_numpys(function, calls, target):
    agrees(function, target, *calls)


def test_every_mixture_of_orders_and_broadcasts(target):
    def results(a, b):
        return a + b, np.ones_like(a), a.sum(1), np.concatenate([a + b, b * a], 2)

    function, random = letrec.jit(results, target=target), np.random.default_rng(0)
    orders = list(itertools.permutations(range(4)))

    def operand():
        extents = np.where(random.random(4) < 0.25, 1, (2, 3, 2, 4))
        order = orders[random.integers(len(orders))]
        a = random.random(extents[list(order)]).transpose(np.argsort(order))
        return np.broadcast_to(a, (2, 3, 2, 4)) if random.random() < 0.2 else a[::-1]

    for _ in range(300):
        a, b = operand(), operand()
        for got, want in zip(function(a, b), results(a, b), strict=True):
            np.testing.assert_allclose(got, want, strict=True)
            assert memory_order(got) == memory_order(want), (a.strides, b.strides)


def test_derivatives_follow_writes_through_views(target):
    def loss(a):
        b = a * a
        b.T.ravel()[:2] *= 3
        return (b * C).sum()

    def slope(a, at):
        step = np.zeros_like(a)
        step[at] = 0.5
        return loss(a + step) - loss(a - step)

    both = [letrec.jit(mode(loss), target=target) for mode in (letrec.grad, letrec.jacfwd)]
    for a in C + 1, np.asfortranarray(C + 1):
        want = np.reshape([slope(a, at) for at in np.ndindex(a.shape)], a.shape)
        for derivative in both:
            np.testing.assert_allclose(derivative(a), want)


def test_an_order_that_is_unseen_or_known_costs_nothing():
    a = np.ones((20, 30))
    assert "arrange" in letrec.jit(lambda a: a.T * 2).ir(a)
    for text in "(m.T * 2).ravel().sum()", "(m.T + 1) @ m", "m.T[0] + m.T.sum(0)[0]":
        assert "stride" not in compiled(text)[1].ir(a)
    plain = compiled("np.exp(m * 2) + m")[1]
    assert "arrange" not in plain.ir(a)
    assert plain.ir(a.T).count("produce") == 1


_EXPRESSIONS = """
t[[1, 0]]; t[:, [1, 0]]; t[..., [1, 0]]; t[j]; t[j, j]; t[:, j, j]; t[[0, 1], :, [1, 0]]
t[t[:, 0, 0] > -9]; t[t[..., 0] > 0]; np.take(t, [0, 1], 1)
np.take_along_axis(t, np.argsort(t, 1), 1); np.argsort(t, 0); np.sort(t, 1); np.argmax(t, 0)
np.argmax(t, 1, keepdims=True); t.prod(1); t.max(0); t.max(1, initial=0); t.any(0); t.std(2)
t.mean(1, keepdims=True); np.ptp(t, 0); np.median(t, 1); np.quantile(t, 0.3, 0)
np.quantile(t, [0.2, 0.3], 1); np.nanmedian(t, 0); np.nanmean(t, 0); np.nanmax(t, 1)
np.average(t, 1, np.arange(3.0)); np.count_nonzero(t, 1); np.trace(np.stack([t, t]))
np.linalg.norm(t, axis=0); np.trapezoid(t); np.add.reduceat(t, [0, 1], 1); np.multiply.reduce(t, 1)
np.add.outer(m, e); np.delete(t, 1, 1); np.delete(t, [0, 2], 2); np.delete(t, slice(1), 2)
np.insert(t, 1, 0.0, 1); np.append(t, t, 1); np.stack([t, t], 1); np.stack([a for a in t])
np.stack([a.T for a in t], -1); np.hstack([t, t]); np.vstack([m, n]); np.dstack([m, n])
np.column_stack([m, e]); np.block([[m, n], [m, n]]); np.tile(t, 2); np.repeat(t, 2, 1)
np.repeat(m, [1, 2, 1], 0); np.resize(t, (3, 3)); np.roll(t, 1); np.roll(t, 1, 2); np.r_[m, n]
np.c_[m, n]; np.array([m, n]); np.pad(t, 1); np.pad(t, 1, 'edge'); np.tril(t); np.triu(m)
np.diff(t); np.diff(t, 2, 1); np.diff(m, prepend=0); np.clip(t, 0, 1); np.clip(m, n, 1)
np.round(t, 1); np.nan_to_num(t); np.where(m > 0, n, 0); np.select([m > 0], [n])
np.choose((m > 0) * 1, [m, n]); np.piecewise(m, [m > 0], [1, 2]); np.isclose(m, n); np.isin(m, e)
np.digitize(m, [0, 1]); np.searchsorted(np.sort(e), m); np.interp(m, np.sort(e), e)
np.polyval(e, m); np.polynomial.polynomial.polyval(m, e); np.sinc(t); np.angle(t); np.real(t)
np.imag(t); (t * 1j).conj(); abs(t * 1j); np.divmod(m, n); np.modf(t); np.frexp(t); np.gcd(j, j)
np.unique(m, axis=1); np.unique(m, return_inverse=True)[1]; np.linspace(m, n, 3)
np.unravel_index(j, (2, 2)); np.ravel_multi_index((j, j), (2, 2)); np.real_if_close(t + 0j)
np.isreal(t); np.iscomplex(t); t @ t.mT; t @ u; m.T @ m; np.dot(t, u); np.dot(2.0, t)
np.dot(2.0, m); np.tensordot(t, m, ([2], [1])); np.kron(m, n); np.outer(e, u); np.inner(m, n)
np.cross(m.T, n.T); np.cross(m, n, axis=0); np.vecdot(t, t); np.cov(m); np.corrcoef(m)
np.einsum('ijk,ijk->ij', t, t); np.einsum('ijk->ik', t); np.einsum('ij,ij->ji', m, n)
np.einsum('ij,kj->ik', m, n); np.einsum('ij,jk', m, n.T); np.einsum('i,j->ji', e, u)
np.einsum('bij,bkj->bik', t, t); np.vander(e); np.meshgrid(e, u); np.apply_along_axis(np.sort, 1, t)
np.diag(e); np.fft.fftshift(t); np.fft.fft(t, axis=1); np.fft.irfft(t); t.copy(); t.copy('K')
t.copy('A'); np.copy(t); t.astype(int); t.astype(float, 'F'); np.asarray(t, int)
np.asarray(t, order='A'); np.array(t, order='A'); np.zeros_like(t, order='A')
np.ones_like(t, shape=(3, 3, 3)); np.ones_like(t, shape=(3, 3)); np.full_like(t, 1, order='F')
np.float32(t); np.asfortranarray(t); np.ascontiguousarray(t); np.broadcast_to(u, (3, 4)) + 0
np.copy(np.broadcast_to(u, (3, 4))); t + m; t * e[:, None]; t.reshape(6, 4)
(t + 0).reshape(2, 3, 2, 2); t.reshape(4, 6, order='F'); np.array(m, ndmin=3); copy.copy(t)
copy.deepcopy(t); letrec.stop_gradient(t); letrec.tree_map(np.negative, t); sum([m, n]); +t
np.add(m, n, where=m > -99, out=None); np.full((3, 4), m); np.squeeze(t[:1] * 2); np.rot90(t + 0)
np.linalg.inv(sq); np.linalg.solve(sq, m); np.linalg.cholesky(pd); np.linalg.qr(m); np.linalg.svd(m)
np.linalg.eigh(pd)[1] * 0; np.linalg.eig(pd)[1] * 0; np.linalg.pinv(m); np.linalg.lstsq(sq, m)[0]
np.linalg.matrix_power(sq, 0); np.linalg.matrix_power(sq, 2); np.linalg.inv(sqs)
np.linalg.eigvalsh(sqs); linalg.inv(sq); linalg.solve(sq, m); linalg.expm(sq); linalg.cholesky(pd)
linalg.cholesky(pd, True); linalg.cho_factor(pd)[0]; linalg.cho_solve((pd, True), m)
linalg.solve_triangular(sq, m); fft.fft(t); fft.irfft(m); fft.fftshift(m); special.softmax(t, 1)
special.logsumexp(t, 1); special.log_softmax(m); special.erf(t); special.gamma(t)
special.gammaln(t); special.digamma(t); special.xlogy(m, n); special.ndtri(m); special.expit(t)
special.comb(m, 2); np.random.default_rng(0).normal(m); np.random.default_rng(0).permutation(m)
np.random.default_rng(0).permuted(m, axis=1); e[j]; m[j, j]; np.round(t)
"""
_NAMES = "t", "e", "m", "n", "u", "sq", "pd", "sqs"
_LAYOUTS = [
    lambda a, at: a.copy(),
    lambda a, at: a.copy("F"),
    lambda a, at: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0) if at % 2 == 0 else a.copy(),
    VARIANTS["strided"],
]


@pytest.mark.slow
@pytest.mark.parametrize("line", _EXPRESSIONS.strip().splitlines())
def test_the_library_in_each_layout(line):
    for text in line.split("; "):
        function = define("case", [*_NAMES, "j"], [f"return {text}"], copy=copy)
        candidate = letrec.jit(function, target="interpret")
        for layout in _LAYOUTS:
            arrays = [*(FLOATS[name] for name in _NAMES), np.array([[0, 1], [1, 1]])]
            args = [layout(a, at) for at, a in enumerate(arrays)]
            got, want = outcome(candidate, args), outcome(function, args)
            assert_same(got, want, 1e-9)
            assert memory_orders(got) == memory_orders(want), text
