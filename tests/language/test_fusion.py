"""Fused array code against NumPy, and how many loops it becomes."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import agrees, assert_same

import letrec

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 5, 13))
Z, W = A + 1j * B, B - 2j * A


def masked_update(a, b):
    a = a.copy()
    chosen = (a > 0) & (b < 1)
    a[chosen] -= 0.5 * np.log(a[chosen]) * b[chosen]
    return a


def mask_written_twice(a, b):
    out = np.zeros(a.shape)
    out[a > 0] = np.sqrt(a[a > 0]) + b[a > 0]
    return out


def masked_mean(a, b):
    return (a[a > b] * b[a > b]).sum() / max(len(a[a > b]), 1)


def masked_complex_steps(a, b):
    z = a * (1 + 0.5j)
    for _ in range(3):
        inside = abs(z) < 2
        z[inside] = z[inside] ** 2 + b[inside]
    return z.real * z.imag


def complex_formula(a, b):
    z = a + 1j * b
    z *= np.exp(1j * b)
    return (z * z.conj() + z / (2 - z)).imag


def updates_of_a_new_array(a, b):
    x = a * b
    x += a
    x *= 3
    return x


def largest_difference(a, b):
    return abs(a - b).max()


def products_of_formulas(a, b):
    return (np.sin(a) * b) @ b[0], a[:, 0] @ (2 * a)


def shared_differences(a, b):
    gap = a[:, :1] - a[:, 0]
    return (gap * np.exp(-gap * gap)).sum(axis=1), (gap**3).sum(axis=0)


def normalised_rows(a, b):
    weights = np.exp(a * b)
    return weights / weights.sum(axis=1, keepdims=True)


LOOPS = {
    masked_update: 2,
    mask_written_twice: 1,
    masked_mean: 1,
    masked_complex_steps: 3,
    complex_formula: 1,
    updates_of_a_new_array: 1,
    largest_difference: 1,
    products_of_formulas: 2,
    shared_differences: 4,
    normalised_rows: 2,
}
each_formula = pytest.mark.parametrize("function", LOOPS, ids=lambda f: f.__name__)


@each_formula
def test_formulas(function):
    calls = [(A, B), (-abs(A), abs(B)), (A[:, ::-2], B[:, ::2]), (A[:1, :1], B[:1, :1])]
    text = agrees(function, "native", *calls).ir(A, B, stage="optimize")
    assert text.count("produce(") == LOOPS[function] and "array.store" not in text


def test_the_gradient_of_a_masked_update():
    assert_gradient(masked_update)


def assert_gradient(function):
    def total(a, b):
        result = function(a * 1, b * 1)
        parts = result if isinstance(result, tuple) else (result,)
        return sum([np.sum(np.sin(part)) for part in parts])

    da, db = np.random.default_rng(1).normal(size=(2, *A.shape)) * 1e-7
    by_a, by_b = letrec.jit(letrec.grad(total, (0, 1)), target="interpret")(A / 2, B / 2)
    change = (total(A / 2 + da, B / 2 + db) - total(A / 2 - da, B / 2 - db)) / 2
    assert np.sum(by_a * da + by_b * db) == pytest.approx(change, rel=1e-5)


def selections_that_stay(a, b):
    chosen = a > 0
    taken = a[chosen]
    chosen[0] = ~chosen[0]  # the same array, but another mask
    other = b[chosen]
    b[a > 0] = taken[::-1]
    a[chosen] = np.cumsum(other)
    a[b > 1] = other[:1] if len(other) else np.ones(1)
    return taken * 2, other, a, b


def selections_across_writes(a, b):
    chosen = b > 0
    before = a[chosen]
    a += 1
    after = a[chosen]
    a[chosen] = before * after
    chosen[:] = False
    return before.sum(), (after - after.mean()).var(), before.max(), a


@pytest.mark.slow
@pytest.mark.parametrize(
    "function", [*LOOPS, selections_that_stay, selections_across_writes], ids=lambda f: f.__name__
)
def test_gradients(function):
    assert_gradient(function)


@pytest.mark.parametrize("target", ["interpret", pytest.param("native", marks=pytest.mark.slow)])
@pytest.mark.parametrize("function", [selections_that_stay, selections_across_writes])
def test_selections_hold_what_they_held(function, target):
    agrees(function, target, (A, B), (B.T, A.T), (A, B[:, :3]))


def test_masks_that_do_not_fit_or_select_nothing(target):
    def edit(a, mask, values):
        total = (a[mask] * 2).sum()
        a[mask] += 1
        a[mask] = values
        return total, a[mask].min()

    masks = [A[0] > 0, A[0] > 9, A[0, :4] > 0, np.zeros(0, bool)]
    count = masks[0].sum()
    agrees(edit, target, *((Z[0].imag, m, B[0, :n]) for m in masks for n in (0, 1, count, 13)))


def test_an_integer_power_is_taken_only_where_selected(target):
    agrees(lambda a, b: (a[b >= 0] ** b[b >= 0]).sum(), target, (np.arange(9), np.arange(9) - 4))


def stores(out, a, b, z, w):
    out[:] = a + 2 * b
    out -= b[:, :1] * a[0]
    a[1:-1] += b[2:] + b[:-2] + out[2:] + out[:-2] * out[1:-1]
    z[b > 0] = w[b > 0] * 1j
    z *= w
    b[a > 0] = b.ravel()[: np.count_nonzero(a > 0)] + 1


@pytest.mark.parametrize("target", ["native", pytest.param("interpret", marks=pytest.mark.slow)])
def test_stores_into_arguments_that_overlap(target):
    compiled, rng = letrec.jit(stores, target=target), np.random.default_rng(0)
    layouts = [(9, 1), (1, 4), (18, 2), (-9, 1), (12, -1)]
    for _ in range(200):
        places = [(rng.choice([40, 40, 41, 49, 150]), layouts[rng.choice(5)]) for _ in range(5)]
        places = places if rng.random() < 0.7 else [places[0]] * 5
        start, results = rng.integers(-3, 4, (3, 250)).astype(float), []
        for function in stores, compiled:
            real, imaginary = start[0].copy(), start[1] + 1j * start[2]
            args = [
                as_strided(memory[at:], (4, 9), np.multiply(steps, memory.itemsize))
                for memory, (at, steps) in zip([real] * 3 + [imaginary] * 2, places, strict=True)
            ]
            function(*args)
            results.append((real, imaginary))
        assert_same(*results[::-1])


def test_a_target_that_repeats_its_places_is_read_first(target):
    def double(a):
        a[:] = a * 2 + 1

    memories = [np.arange(30.0), np.arange(30.0)]
    for function, memory in zip((double, letrec.jit(double, target=target)), memories, strict=True):
        function(as_strided(memory, (20,), (0,)))
        function(as_strided(memory[5:], (3, 20), (8, 8)))
    assert_same(*memories)


def masked_stores(a, mask, values):
    a[mask] = 1.5
    a[mask] += 2 * a[mask]
    np.copyto(a, a - 1, where=mask)
    np.add(a.copy(), 1, out=a, where=mask)
    first = a[mask].sum()
    a[mask] = values
    return first


def test_a_masked_store_into_a_view_that_repeats_its_places(target):
    compiled, mask = letrec.jit(masked_stores, target=target), RNG.random((3, 21)) < 0.4
    for strides in (8, 8), (0, 8), (8, 0), (8, 16), (168, 8):
        memories, values = np.tile(np.arange(63.0), (2, 1)), RNG.normal(size=mask.sum())
        ours, theirs = (as_strided(memory, mask.shape, strides) for memory in memories)
        assert compiled(ours, mask, values) == masked_stores(theirs, mask, values)
        assert_same(*memories)


def test_a_masked_store_does_not_write_the_other_elements(tmp_path):
    """Another thread may be writing them. A write to a private mapping would detach its page."""
    page = mmap.PAGESIZE // 8
    shared = np.memmap(tmp_path / "pages", float, "w+", shape=2 * page)
    private = np.memmap(tmp_path / "pages", float, "c").view(np.ndarray)[3:]
    mask = np.arange(3, 2 * page) < page
    assert letrec.jit(masked_stores)(private, mask, np.ones(page - 3)) == 4.5 * (page - 3)
    shared[:] = 7
    assert_same(private, np.where(mask, 1.0, 7.0))


def test_an_array_with_another_name_is_updated_in_place(target):
    def update(z, w):
        x, y, kept = z * w, z.real * 2, []
        row, part = x[0], x.imag
        kept.append(y)
        x += 1j
        y += 1
        fresh = z + w
        imaginary = fresh.imag
        fresh *= 1j
        return row, part, kept, imaginary

    agrees(update, target, (Z, W))


def test_a_squared_modulus_takes_no_root():
    z = np.array([3 + 4j, 0, 1e-200j, 1e200, complex(np.inf, np.nan), complex(np.nan, 1)] * 3)
    assert "hypot" not in agrees(lambda z: abs(z) ** 2, "native", (z,)).ir(z, stage="optimize")


def test_counts_of_masks():
    def counts(a):
        return np.count_nonzero(a), (a > 99).sum(dtype=np.int8), (np.sin(a * 1.0) > 0).sum(), a + a

    a = RNG.integers(0, 3, (7, 131)).astype(np.uint8) * 100
    agrees(counts, "native", (a,), (a[:, ::2],), (a[:, 1:6],))


def time_steps(given, steps):
    a, kept = given, [given]
    for step in range(steps):
        a = a * 0.5 + 1
        kept += [a] if step % 3 == 1 else []
    for _ in range(steps):
        a = a[::-1] - 2 * a
    for _ in range(steps):
        a = a * a[:1] / 99
    return a, kept, given


def test_a_buffer_is_reused_only_if_nothing_else_shows_it():
    agrees(time_steps, "native", *((np.linspace(0, 1, 1003), steps) for steps in (1, 2, 6)))


def rolled_stencil(a, b, shift):
    return a * np.roll(a, shift, 0) - np.roll(a, -1, 1) + np.roll(b, 1, 1) * np.roll(a, shift, -1)


def rolled_in_place(a, b, shift):
    a = a.copy()
    for _ in range(2):
        left = np.roll(a, shift, 1)
        a += 0.1 * left * np.roll(b, 1, 0)
        b[...] = np.roll(b, -shift, 1) + 1
    return a


def rolled_before_a_write(a, b, shift):
    old = np.roll(a, shift, 1)
    a[:1] = 7.0
    return old * b, np.concatenate([a[:, shift:], b[:1, :1] * a[:, :0], a[:, :shift]], axis=1) - b


@pytest.mark.parametrize("function", [rolled_stencil, rolled_in_place, rolled_before_a_write])
def test_a_rolled_array_is_read_from_its_pieces(function, target):
    pairs = [(A, B), (A, B[:1]), (A, B[:, :1]), (A[:1, :1], B), (A[:0], B[:0]), (A, A)]
    compiled = agrees(function, target, *((a, b, k) for a, b in pairs for k in (0, 1, -2, 14)))
    if function is rolled_stencil:
        assert compiled.ir(A, B, 1, stage="optimize").count("produce(") == 1


def test_a_row_that_goes_backwards():
    def mirrored(a, b):
        out = a + 2 * b[:, ::-1]
        out[:, ::-1] *= a[0, ::-1]
        return out, (a[:, ::-1] * b).sum(axis=1), a[0] @ b[-1][::-1]

    wide = np.tile(A, 11)
    rows = [wide, wide[:, :13], wide[:, :5], wide[:, ::-1], wide[:, ::2], wide.T, wide[:, :1]]
    agrees(mirrored, "native", *((a, np.cos(a)) for a in rows), *((a, a) for a in rows))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_slices_with_a_small_step(dtype):
    def wavelet(a):
        even, odd = a[:, :-1:2], a[:, 1::2]
        return even - odd, (even * odd).sum(axis=1), a[:, ::3] * a[0, ::3], a[-1, ::4].max()

    wide = np.tile(np.round(A * 8), 11).astype(dtype)
    rows = wide, wide[:, :35], wide[:, :5], wide[:, ::-1], wide[:, ::2], wide.T, wide[:, :2]
    agrees(wavelet, "native", *((a,) for a in rows))


@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_slice_with_a_step_reads_nothing_past_its_last_element(step):
    memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    page = np.frombuffer(memory, count=mmap.PAGESIZE // 8)
    page[:] = np.arange(len(page))
    guard = ctypes.c_void_p(page.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def doubled(x):
        return x[::2] * 2 if step == 2 else x[::3] * 2 if step == 3 else x[::4] * 2

    x = page[-63 * step - 1 :]
    assert_same(letrec.jit(doubled)(x), doubled(x))


def test_any_and_all_find_one_element_anywhere():
    def searches(mask, x):
        return mask.any(), (~mask).all(), (x > 0).any(), np.count_nonzero(x) != 0

    calls = [(np.zeros((0, 3), bool), np.zeros((0, 3)))]
    for place in (None, 0, 2047, 2048, 5000, 8999):
        mask = (np.arange(9000) == place).reshape(3, 3000)
        calls += [(m, m * 1.0) for m in (mask, mask[:, 1:], mask.T, mask.reshape(-1, 10)[:, 1:])]
    assert "op=add" not in agrees(searches, "native", *calls).ir(*calls[0], stage="optimize")


def test_a_time_step_may_read_rows_of_the_array_that_it_replaces():
    def eliminate(a):
        for k in range(len(a)):
            a = np.minimum(a, a[:, k, None] + a[k])
        return a

    agrees(eliminate, "native", (RNG.random((37, 37)) - 0.02,), (RNG.random((37, 37)).T,))


def test_the_gradient_of_rolled_arrays():
    assert_gradient(lambda a, b: rolled_in_place(a, b, 2) + rolled_stencil(a, b, 1))
