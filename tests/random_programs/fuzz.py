"""Hold random programs against CPython and finite differences.

cd tests && python -m random_programs.fuzz 0 100 [--target interpret] [--all-modes] [--kinks]
    [--sparse] [--axes]
"""

import argparse
import os
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import numpy as np
from random_programs.generator import program
from scripts import load
from support import assert_same, outcome

import letrec

TARGETS = ("interpret", "native")
CASES = range(5)
FLOATS = 12


def arguments(module, point, case, shared=False):
    x = point.tolist()
    items = x[1:4]
    box = module.Box(x[8], items if shared else x[9:11], module.Box(x[11], [0.5, 0.25]))
    return x[0], items, point[4:8].copy(), box, case


def compile_both(main, target):
    """`main` and its `value_and_grad`, from one compilation, which is most of the cost."""
    value_and_grad = letrec.value_and_grad(main, (0, 1, 2, 3))

    def either(differentiate, *args):
        return value_and_grad(*args) if differentiate else main(*args)

    compiled = letrec.jit(either, target=target)
    return partial(compiled, False), partial(compiled, True)


def check_values(module, compiled, points, sharing):
    """With `sharing`, the first call has one list in two places, so its code serves the rest."""
    for case, point in enumerate(points):
        want, got = (
            outcome(function, arguments(module, point, case, shared=sharing and case % 2 == 0))
            for function in (module.main, compiled)
        )
        assert (got[0], type(got[1])) == (want[0], type(want[1])), (case, got[:2], want[:2])
        assert_same(got, want)


def parts_after(function, args):
    """The outcome of a call, and what it leaves in the objects that it was given."""
    _, items, array, box, _ = args
    link, held = box.link, [items, array, box.items, box.link.items]
    return outcome(function, args)[1], [*held, box.value, link.value]


def check_gradients(module, compiled, points):
    """Give the number of slopes compared: a call that raises, or sits on a kink, has none."""
    compared, step = 0, 1e-6
    for case, point in enumerate(points):
        direction = np.random.default_rng(case).normal(size=FLOATS)
        below, want, above = (
            outcome(module.main, arguments(module, point + shift * direction, case))[1]
            for shift in (-step, 0, step)
        )
        got, left = parts_after(compiled, arguments(module, point, case))
        _, before = parts_after(lambda *args: None, arguments(module, point, case))
        _, after = parts_after(module.main, arguments(module, point, case))
        # Scratch stays whole, and state moves on as in CPython.
        for part, old, new in zip(left, before, after, strict=True):
            if not np.array_equal(part, old):
                assert_same(part, new)
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, (case, got, want)
            continue
        value, (x, items, array, box) = got
        assert_same(value, want)
        if type in (type(below), type(above)) or abs(above - 2 * want + below) > 1e-10:
            continue
        slope = np.array([x, *items, *array, box.value, *box.items, box.link.value]) @ direction
        np.testing.assert_allclose(slope, (above - below) / (2 * step), rtol=1e-4, atol=1e-7)
        compared += 1
    return compared


def floats(x, items, array, box):
    return np.array([x, *items, *array, box.value, *box.items, box.link.value, *box.link.items])


def check_forward(module, target, value_and_grad, cases):
    """Hold forward mode against reverse mode, along one direction at each point."""

    def along(primals, tangents, case):
        return letrec.jvp(lambda *primals: module.main(*primals, case), primals, tangents)

    compiled, compared = letrec.jit(along, target=target), 0
    for case, point in cases:
        tangents = arguments(module, np.random.default_rng(case).normal(size=FLOATS), case)[:-1]
        want = outcome(value_and_grad, arguments(module, point, case))[1]
        got = outcome(compiled, (arguments(module, point, case)[:-1], tangents, case))[1]
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, (case, got, want)
            continue
        assert_same(got[0], want[0])
        slope = floats(*want[1]) @ floats(*tangents)
        np.testing.assert_allclose(got[1], slope, rtol=1e-9, atol=1e-12, equal_nan=False)
        compared += 1
    return compared


def check_sparse(seed, directory, target, **form):
    """Hold a sparse Jacobian and Hessian against the dense modes, as the path changes and stays."""
    module, varied = _loaded(seed, directory, **form), (0, 1, 2, 3)

    def derivative(mode, primals, tangents, case):
        if mode == 0:
            return letrec.sparse_jacobian(module.main, varied)(*primals, case)
        if mode == 1:
            return letrec.sparse_hessian(module.main, varied)(*primals, case)
        gradient = letrec.grad(module.main, varied)
        return letrec.jvp(lambda *primals: gradient(*primals, case), primals, tangents)

    compiled, compared = letrec.jit(derivative, target=target), 0
    points = np.random.default_rng(seed).uniform(-1, 1, (len(CASES), FLOATS))
    for case, point in enumerate(points):
        tangents = arguments(module, np.random.default_rng(case).normal(size=FLOATS), case)[:-1]
        for moved in (point, point + 1e-3, -point, special_points(seed)[case]):
            jacobian, hessian, dense = (
                outcome(compiled, (mode, arguments(module, moved, case)[:-1], tangents, case))[1]
                for mode in range(3)
            )
            if isinstance(dense, type):
                assert jacobian is hessian is dense is not letrec.CompileError, (case, dense)
                continue
            gradient, product = (letrec.ravel(part)[0] for part in dense)
            np.testing.assert_allclose(jacobian.toarray()[0], gradient, 1e-9, 1e-12)
            if np.isfinite(product).all():
                np.testing.assert_allclose(hessian @ letrec.ravel(tangents)[0], product, 1e-8, 1e-9)
            compared += 1
    return compared


def check_resources(seed, directory, **form):
    """Hold a gradient's bits on several threads and under a tiny tape limit against one thread's.

    Gives whether any loop ran in segments.
    """
    module = _loaded(seed, directory, **form)
    compiled = letrec.value_and_grad(module.main, (0, 1, 2, 3))
    points = np.random.default_rng(seed).uniform(-1, 1, (len(CASES), FLOATS))

    def run(count, size):
        letrec.threads(count)
        letrec.tape_limit(size)
        found = (outcome(compiled, arguments(module, x, case))[1] for case, x in enumerate(points))
        return [x if isinstance(x, type) else letrec.ravel(x)[0].tobytes() for x in found]

    threads, limit = letrec.threads(), letrec.tape_limit()
    try:
        wanted = run(1, limit)
        for settings in [(2, limit), (7, limit), (1, 1), (7, 1)]:
            assert run(*settings) == wanted, settings
        return "checkpoint" in compiled.ir(*arguments(module, points[0], 0), stage="segment")
    finally:
        letrec.threads(threads)
        letrec.tape_limit(limit)


def check_pullbacks(seed, directory, **form):
    """Hold each call of a pullback against the gradient. Gives how many it has compared."""
    module, compared = _loaded(seed, directory, **form), 0
    gradient = letrec.value_and_grad(module.main, (0, 1, 2, 3))

    @letrec.jit
    def both(x, items, array, box, case):
        return letrec.vjp(lambda *primals: module.main(*primals, case), x, items, array, box)

    for case, point in enumerate(np.random.default_rng(seed).uniform(-1, 1, (len(CASES), FLOATS))):
        (want, after), (got, left) = (
            parts_after(f, arguments(module, point, case)) for f in (gradient, both)
        )
        assert_same(left, after)
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, (case, got, want)
            continue
        assert_same(got[0], want[0])
        for factor in 1.0, -3.0, 0.5:
            np.testing.assert_allclose(
                floats(*got[1](factor)), factor * floats(*want[1]), 1e-9, 1e-12
            )
        compared += 1
    return compared


def _loaded(seed, directory, small=False, kinks=False):
    path = Path(directory, f"random_{seed}.py")
    path.write_text(program(seed, small, kinks))
    return load(path)


def special_points(seed):
    """Zeros, and ties with one another and with the constants of the programs."""
    values = [0.0, 0.0, -0.0, 1.0, 0.5, -0.5]
    draws = np.random.default_rng(seed).choice(values, (len(CASES), FLOATS))
    return np.vstack([np.zeros(FLOATS), draws[1:]])


def check_curvature(module, target, points):
    """Hold the second derivative by the first argument against CPython's second differences."""
    compiled = letrec.jit(letrec.grad(letrec.grad(module.main)), target=target)
    compared, step = 0, 1e-4
    for case, point in enumerate(points):
        values = [
            outcome(module.main, arguments(module, point + k * step * np.eye(FLOATS)[0], case))[1]
            for k in range(-2, 3)
        ]
        if type in map(type, values) or np.ptp(second := np.diff(values, 2) / step**2) > 1e-2:
            continue
        got = compiled(*arguments(module, point, case))
        np.testing.assert_allclose(got, second[1], rtol=1e-3, atol=1e-5)
        compared += 1
    return compared


def check_axes(module, target, points):
    """Hold `vmap` against the loop in CPython, and blocks of directions against single ones."""

    def of_point(point, case):
        items = [point[1], point[2], point[3]]
        link = module.Box(point[11], [0.5, 0.25])
        box = module.Box(point[8], [point[9], point[10]], link)
        return np.sin(module.main(point[0], items, point[4:8].copy(), box, case) * point[:2])

    def both(points, cases, direction):
        def f(point):
            return of_point(point, cases[0])

        along = letrec.jvp(f, (points[0],), (direction,))[1]
        blocks = letrec.jacfwd(f)(points[0]) @ direction, letrec.jacrev(f)(points[0]) @ direction
        return letrec.vmap(of_point)(points, cases), along, blocks

    want = [outcome(of_point, (point, case))[1] for case, point in enumerate(points)]
    cases = np.flatnonzero([not isinstance(value, type) for value in want])
    if len(cases):
        direction = np.random.default_rng(0).normal(size=FLOATS)
        got, along, blocks = letrec.jit(both, target=target)(points[cases], cases, direction)
        np.testing.assert_allclose(got, [want[case] for case in cases], 1e-9, 1e-12)
        np.testing.assert_allclose(blocks, [along, along], 1e-8, 1e-10)
    return len(cases)


def check(seed, directory, targets=TARGETS, all_modes=False, small=False, kinks=False, axes=False):
    """Assert that the program of this seed agrees, and give the number of slopes compared."""
    module = _loaded(seed, directory, small, kinks)
    points = np.random.default_rng(seed).uniform(-1, 1, (len(CASES), FLOATS))
    before, compared = letrec.live_objects(), 0
    for target in targets:
        value, value_and_grad = compile_both(module.main, target)
        check_values(module, value, points, sharing=seed % 2)
        check_values(module, value, special_points(seed), sharing=False)
        compared += check_gradients(module, value_and_grad, points)
        if all_modes:
            both = [*enumerate(points), *enumerate(special_points(seed))]
            compared += check_forward(module, target, value_and_grad, both)
            compared += check_curvature(module, target, points)
        if axes:
            compared += check_axes(module, target, points)
    assert letrec.live_objects() == before
    return compared


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--target", choices=TARGETS, action="append")
    parser.add_argument("--keep", type=Path, help="an existing directory for the programs")
    parser.add_argument("--all-modes", action="store_true", help="forward and second order too")
    parser.add_argument("--sparse", action="store_true", help="sparse derivatives instead")
    parser.add_argument("--small", action="store_true", help="programs that compile quickly")
    parser.add_argument("--kinks", action="store_true", help="programs full of kinks and roots")
    parser.add_argument("--axes", action="store_true", help="vmap and Jacobians too")
    options = parser.parse_args()
    os.environ.setdefault("LETREC_VERIFY", "1")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.start, options.stop):
            # The seed is printed first, so that a crash names its program.
            print(seed, end=" ", flush=True)
            try:
                folder, targets = options.keep or scratch, options.target or TARGETS
                form = {"small": options.small, "kinks": options.kinks}
                if options.sparse:
                    slopes = sum(check_sparse(seed, folder, each, **form) for each in targets)
                else:
                    slopes = check(
                        seed, folder, targets, options.all_modes, axes=options.axes, **form
                    )
                print(f"agrees, with {slopes} slopes")
            except Exception:
                failures += 1
                print("FAILS\n" + traceback.format_exc(limit=-3))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
