"""Timing and tables for the docs. Import it before NumPy, which reads the thread limits."""

import argparse
import gc
import importlib
import math
import os
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

for _library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
_ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(_ROOT / "tests"))

from workloads.programs import USUAL_SIZE as USUAL_SIZE  # noqa: E402

Key = TypeVar("Key")

PAGE = _ROOT / "docs" / "speed.md"
PROGRAMS = (
    *("tree_lstm", "tree_rnn", "adaptive_ode", "adaptive_quad", "soft_dtw"),
    *("expr_fit", "ray_trace", "mlp", "binary_trees", "closures"),
)
ROUNDS = 100  # a shared host slows a core for seconds at a time
_MEAN_ROUNDS = 5
_BURST_SECONDS, _ENOUGH_SECONDS = 0.02, 0.5


def program(name: str) -> ModuleType:
    return importlib.import_module(f"workloads.programs.{name}")


def use_one_core() -> None:
    """JAX has no limit on its threads but this."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def best_milliseconds(calls: Mapping[Key, Callable[[], Any]], rounds: int) -> dict[Key, float]:
    """The least time of each call. A round gives each in turn a burst of repeats.

    It is by the wall clock, which errs only upwards. A virtual machine's CPU clock can read zero
    for a short call, and a minimum would keep that reading.
    """
    best = dict.fromkeys(calls, math.inf)
    gc.freeze()  # or CPython's collector would walk all that the peers have imported
    for done in range(rounds):
        for key, call in calls.items():
            if done > 1 and done * best[key] > _ENOUGH_SECONDS:  # the first round may optimise
                continue
            deadline = time.perf_counter() + _BURST_SECONDS
            while (start := time.perf_counter()) < deadline:
                call()
                best[key] = min(best[key], time.perf_counter() - start)
    gc.unfreeze()
    return {key: 1e3 * seconds for key, seconds in best.items()}


def best_mean_seconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The mean time of each call in its best burst, for calls too short to time singly."""
    rounds = [list(map(_mean_seconds, calls)) for _ in range(_MEAN_ROUNDS)]
    return list(map(min, zip(*rounds, strict=True)))


def _mean_seconds(call: Callable[[], object]) -> float:
    start, count, batch = time.perf_counter(), 0, 1
    while (elapsed := time.perf_counter() - start) < _BURST_SECONDS:
        for _ in range(batch):  # reading the clock takes longer than the shortest call
            call()
        count, batch = count + batch, 1 + count // 4
    return elapsed / count


def figure(number: float | None) -> str:
    """Three digits and no exponent, or an empty cell."""
    if number is None:
        return ""
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, with all columns but the first aligned right."""
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--write", action="store_true", help="put the results into docs/speed.md")
    return made


def publish(sections: Mapping[str, str], write: bool) -> None:
    """Print each section and, to `write`, put it between the page's comments of that name."""
    page = PAGE.read_text(encoding="utf-8") if write else ""
    for name, text in sections.items():
        print(f"\n## {name}\n\n{text}", flush=True)
        if write:
            before, _, after = re.split(f"<!-- /?{name} -->", page)
            page = f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}"
    if write:
        PAGE.write_text(page, encoding="utf-8")
