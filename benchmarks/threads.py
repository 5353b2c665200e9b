"""How much more work two threads do than one, on independent inputs.

    python benchmarks/threads.py

It needs two idle cores. Each figure is from the best of several interleaved rounds, by the wall
clock, with a call that takes some tens of milliseconds.
"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import harness  # before NumPy

import letrec

WORK = {"binary_trees": 4, "closures": 5, "soft_dtw": 10, "tree_rnn": 40, "tree_lstm": 2}
ROUNDS, CALLS = 20, 4


def seconds(threads: int, function: Callable[..., Any], inputs: list[Any]) -> float:
    def work(args: Any) -> None:
        for _ in range(CALLS):
            function(*args)

    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        list(pool.map(work, inputs))
        return time.perf_counter() - start


def rows() -> Iterator[list[str]]:
    for name, work in WORK.items():
        program = harness.program(name)
        has_gradient = hasattr(program, "loss")
        function = letrec.value_and_grad(program.loss) if has_gradient else letrec.jit(program.run)
        inputs = [program.inputs(0, harness.USUAL_SIZE, work) for _ in range(2)]

        def value(args: Any, f: Any = function, has_gradient: bool = has_gradient) -> Any:
            return f(*args)[0] if has_gradient else f(*args)

        alone = list(map(value, inputs))
        with ThreadPoolExecutor(2) as pool:
            if list(pool.map(value, inputs)) != alone:
                sys.exit(f"{name}: the result in a thread differs")
        rounds = [[seconds(n, function, inputs) for n in (1, 2)] for _ in range(ROUNDS)]
        one, two = map(min, zip(*rounds, strict=True))
        yield [f"`{name}`", f"{1e3 * one / (2 * CALLS):.1f}", f"{one / two:.2f}"]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    head = ["Program", "One call, ms", "Two threads over one"]
    harness.publish({"threads": harness.table(head, rows())}, options.write)


if __name__ == "__main__":
    main()
