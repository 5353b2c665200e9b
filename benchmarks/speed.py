"""Check the ten test programs, then time them in letrec beside C, JAX, PyTorch, Numba and CPython.

The method is in docs/speed.md. A peer that is not installed is skipped.
"""

import argparse
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import harness  # before NumPy

# isort: split
import memory
import peers
from checks import leaves, require_close, require_slope
from peers import PEERS, Calls
from speed_report import Results, sections

_OPTIONS = {peer.lower().replace(" ", "-"): peer for peer in PEERS if peer != "letrec"}


def check(name: str, args: tuple[object, ...], cases: dict[str, Calls]) -> None:
    """Every value against CPython's, and every gradient against letrec's, which is checked."""
    program, ours = harness.program(name), cases["letrec"]
    wanted, gradient = peers.build("CPython", name, args).main(), []
    if ours.gradient:
        gradient = ours.gradient()[1]
        require_slope(f"{name}: letrec", gradient, program.loss, *args)
    for peer, calls in cases.items():
        if calls.value and peer != "CPython":
            require_close(f"{name}: {peer}'s value", calls.value(), wanted)
        if calls.gradient:
            value, theirs = calls.gradient()
            require_close(f"{name}: {peer}'s value", value, wanted)
            if peer != "letrec":
                for leaf, our_leaf in zip(theirs, leaves(gradient), strict=True):
                    require_close(f"{name}: {peer}'s gradient", leaf, our_leaf)


def measure(
    name: str, work: int, chosen: list[str], options: argparse.Namespace
) -> Iterator[tuple[str, str, float]]:
    """What was measured, whose it is, and the figure."""
    args = harness.program(name).inputs(0, options.size, work)
    cases = {peer: peers.build(peer, name, args) for peer in chosen if name in peers.programs(peer)}
    check(name, args, cases)
    calls = {
        (task, peer): call
        for task, peer in product(("gradient", "value"), cases)
        if (call := getattr(cases[peer], task))
    }
    for (task, peer), time in harness.best_milliseconds(calls, options.rounds).items():
        yield task, peer, time
    if options.memory:
        for peer in cases:
            if peer not in ("Numba", "CPython"):  # they have no gradient to compare
                yield "memory", peer, memory.peak_megabytes(peer, name, options.size, work)


def parse() -> argparse.Namespace:
    parser = harness.parser(__doc__)
    add = parser.add_argument
    add("programs", nargs="*", metavar="PROGRAM", help=f"any of {', '.join(harness.PROGRAMS)}")
    add("--peers", nargs="*", choices=_OPTIONS, default=list(_OPTIONS), help="all by default")
    add("--size", type=int, default=harness.USUAL_SIZE, help="of the models and data, from 1")
    add("--more", type=int, default=10, help="multiple of the work in the second run; 1 for none")
    add("--rounds", type=int, default=harness.ROUNDS)
    add("--no-memory", dest="memory", action="store_false", help="measure only time")
    add("--chart", type=Path, metavar="FILE", help="draw the times, as SVG or PNG")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(harness.PROGRAMS):
        parser.error(f"there is no program {min(unknown)!r}")
    if min(options.size, options.more, options.rounds) < 1:
        parser.error("--size, --more and --rounds must be at least 1")
    if options.write and sys.argv[1:] != ["--write"]:
        parser.error("--write takes no other arguments, since the page describes the whole run")
    if options.write:
        options.chart = harness.PAGE.with_suffix(".svg")
    if options.chart and not find_spec("matplotlib"):
        parser.error("the chart needs matplotlib: pip install '.[peers]'")
    return options


def main() -> None:
    options, chosen = parse(), ["letrec"]
    for peer in (peer for option, peer in _OPTIONS.items() if option in options.peers):
        if missing := PEERS[peer].missing:
            print(f"Skipped {peer}: {missing} is not installed.")
        else:
            chosen.append(peer)
    if options.memory and not memory.IS_AVAILABLE:
        print("Skipped memory: it is measured only on Linux with glibc.")
        options.memory = False
    harness.use_one_core()
    results: Results = {}
    for name, work in product(options.programs or harness.PROGRAMS, sorted({1, options.more})):
        print(f"{name}, work {work}", file=sys.stderr, flush=True)
        for task, peer, figure in measure(name, work, chosen, options):
            results.setdefault((task, work), {}).setdefault(name, {})[peer] = figure
    harness.publish(sections(results, options.more), options.write)
    if options.chart:
        from chart import draw

        titles = {"gradient": "Value and gradient", "value": "Value alone"}
        draw(
            {titles[task]: results[task, 1] for task in titles if (task, 1) in results},
            options.chart,
        )


if __name__ == "__main__":
    main()
