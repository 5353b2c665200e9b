"""Compile and differentiate the calls that published packages make in their own doctests.

    pip install '.[packages]'
    python benchmarks/packages.py [--sample N] [--write] [PACKAGE...]

Each documented function gives one call. It holds if the result is CPython's and, where there is a
gradient, that agrees with central differences. The examples are run, so name only trusted packages.
"""

import contextlib
import copy
import doctest
import importlib
import inspect
import io
import os
import pkgutil
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import harness
import numpy as np

import letrec

os.environ["LETREC_CACHE_MB"] = "0"  # so that first calls compile

PACKAGES = ("fluids", "chemicals", "transforms3d")
_NOT_THE_LIBRARY = ("numba", "vectorized", "units", "test", "conftest", "__main__")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    first_call: float | None = None
    speedup: float | None = None


def documented(package: str) -> list[Callable[..., Any]]:
    """The public functions that have examples, in an order that is random but always the same."""
    modules, found = [importlib.import_module(package)], {}
    for module in modules:
        for below in pkgutil.iter_modules(module.__spec__.submodule_search_locations or ()):
            if not below.name.startswith(_NOT_THE_LIBRARY):
                with contextlib.suppress(ImportError):  # it needs an optional dependency
                    modules.append(importlib.import_module(f"{module.__name__}.{below.name}"))
        for name, value in list(vars(module).items()):
            is_own = inspect.isfunction(value) and value.__module__ == module.__name__
            if is_own and not name.startswith("_") and ">>>" in (value.__doc__ or ""):
                found[f"{module.__name__}.{value.__name__}"] = value
    return random.Random(0).sample([found[name] for name in sorted(found)], len(found))


def example_calls(function: Callable[..., Any]) -> Iterator[tuple[Any, ...]]:
    """The arguments of each call that its examples make."""
    calls = []

    def record(*args: Any, **named: Any) -> Any:
        bound = copy.deepcopy(inspect.signature(function).bind(*args, **named))
        result = function(*args, **named)
        calls.append((bound.args, bound.kwargs))
        return result

    names = {"np": np, **function.__globals__, function.__name__: record}
    for example in doctest.DocTestParser().get_examples(function.__doc__ or ""):
        with contextlib.suppress(Exception):  # an example may show a failure
            exec(example.source, names)
        yield from calls
        calls.clear()


def agree(got: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return list(got) == list(wanted) and agree([*got.values()], [*wanted.values()])
    if isinstance(wanted, list | tuple):
        return (
            type(got) is type(wanted) and len(got) == len(wanted) and all(map(agree, got, wanted))
        )
    if isinstance(wanted, float | complex | np.ndarray) and np.asarray(wanted).dtype.kind in "fc":
        floor = 1e-9 * np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=0)
        return np.shape(got) == np.shape(wanted) and np.allclose(got, wanted, 1e-8, floor, True)
    if hasattr(wanted, "__dict__") and not callable(wanted):
        return type(got) is type(wanted) and agree(vars(got), vars(wanted))
    return bool(np.array_equal(got, wanted))


def slopes_agree(function: Callable[..., Any], args: tuple[Any, ...], named: Any) -> bool:
    """Beside the example's point, which is often a special case, and wherever it is smooth."""
    floats = tuple(index for index, arg in enumerate(args) if isinstance(arg, float))
    if not floats:
        return True
    point = [x * (1 + 1e-4 / (i + 1)) if i in floats else x for i, x in enumerate(args)]

    def at(index: int, step: float) -> float:
        moved = [*point[:index], point[index] + step, *point[index + 1 :]]
        return float(function(*copy.deepcopy(moved), **copy.deepcopy(named)))

    try:
        value = at(floats[0], 0.0)
    except Exception:  # outside the domain
        return True
    slopes = letrec.grad(function, floats)(*copy.deepcopy(point), **copy.deepcopy(named))
    for index, slope in zip(floats, slopes, strict=True):
        step = 1e-6 * (abs(point[index]) or 1.0)
        with contextlib.suppress(Exception):
            near, far = ((at(index, h) - at(index, -h)) / (2 * h) for h in (step, 20 * step))
            kink = abs(at(index, step) - 2 * value + at(index, -step)) / step
            tolerance = 1e-3 * abs(near) + 1e-11 * abs(value) / step
            if max(kink, abs(near - far)) < tolerance / 5 and not abs(slope - near) <= tolerance:
                return False
    return True


def outcome(function: Callable[..., Any]) -> Outcome | None:
    """None for a function whose examples make no call with a repeatable result."""
    args, named = next(example_calls(function), (None, None))

    def call(f: Callable[..., Any]) -> Any:
        given, keywords = copy.deepcopy((args, named))
        return f(*given, **keywords), given

    if args is None:
        return None
    wanted = call(function)
    if not (inspect.isgenerator(wanted[0]) or agree(call(function), wanted)):
        return None
    compiled, start = letrec.jit(function), time.perf_counter()
    try:
        got = call(compiled)
        first_call = time.perf_counter() - start
        if not agree(got, wanted) or (
            isinstance(got[0], float) and not slopes_agree(function, args, named)
        ):
            return Outcome("wrong")
    except Exception:  # a refusal, or one of the limits that end a call
        return Outcome("refused")
    if not agree(wanted[1], args):
        return Outcome("holds", first_call)  # it changes its arguments, so it cannot be repeated
    calls = [partial(f, *args, **named) for f in (compiled, function)]
    ours, theirs = harness.best_mean_seconds(calls)
    return Outcome("holds", first_call, theirs / ours)


def row(package: str, sample: int) -> list[str]:
    outcomes: list[Outcome] = []
    for function in documented(package):
        if len(outcomes) == sample:
            break
        with contextlib.redirect_stdout(io.StringIO()):
            found = outcome(function)
        outcomes += [found] if found else []
        if found and found.verdict != "holds":
            print(found.verdict, f"{function.__module__}.{function.__name__}", file=sys.stderr)
    verdicts = [found.verdict for found in outcomes]
    counts = map(verdicts.count, ("holds", "refused", "wrong"))
    first_calls = [found.first_call for found in outcomes if found.first_call]
    speedups = [found.speedup for found in outcomes if found.speedup]
    figures = statistics.median(first_calls), statistics.median(speedups), min(speedups)
    return [f"{package} {version(package)}", *map(str, counts), *map(harness.figure, figures)]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES)
    parser.add_argument("--sample", type=int, default=30, help="functions of each; default: 30")
    options = parser.parse_args()
    head = ["Package", "Hold", "Refused", "Wrong", "First call, s", "Speed-up", "Least speed-up"]
    rows = [row(package, options.sample) for package in options.packages]
    harness.publish({"packages": harness.table(head, rows)}, options.write)
    sys.exit(any(cells[3] != "0" for cells in rows))


if __name__ == "__main__":
    main()
