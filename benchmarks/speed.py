"""Time the ten test programs in letrec beside CPython, on one thread.

    python benchmarks/speed.py

letrec computes the value and the gradient, from Python objects to Python objects. CPython computes
the value alone. Each time is the best of several interleaved rounds, in process CPU time.
"""

import importlib
import math
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import letrec

SIZES = {
    "tree_lstm": 10,
    "tree_rnn": 10,
    "adaptive_ode": 10,
    "adaptive_quad": 7,
    "soft_dtw": 20,
    "expr_fit": 10,
    "ray_trace": 8,
    "mlp": 20,
    "binary_trees": 10,
    "closures": 20,
}
ROUNDS, BURST_SECONDS = 5, 0.05


def seconds_per_call(call: Callable[[], object]) -> float:
    start, count = time.process_time(), 0
    while (elapsed := time.process_time() - start) < BURST_SECONDS:
        call()
        count += 1
    return elapsed / count


def main() -> None:
    print("| Program | CPython, ms | letrec, ms | Speed-up | First call, s |")
    print("| --- | --: | --: | --: | --: |")
    for name, size in SIZES.items():
        program = importlib.import_module(f"workloads.programs.{name}")
        has_gradient, args = hasattr(program, "loss"), program.inputs(0, size)
        function = program.loss if has_gradient else program.run
        compiled = (letrec.value_and_grad if has_gradient else letrec.jit)(function)

        start = time.process_time()
        result = compiled(*args)
        first_call = time.process_time() - start
        if not math.isclose(result[0] if has_gradient else result, function(*args), rel_tol=1e-4):
            sys.exit(f"{name}: letrec and CPython disagree")

        calls = [partial(function, *args), partial(compiled, *args)]
        rounds = [[seconds_per_call(call) for call in calls] for _ in range(ROUNDS)]
        python, native = (1e3 * min(times) for times in zip(*rounds, strict=True))
        print(
            f"| `{name}` | {python:.3g} | {native:.3g} | {python / native:.3g} | {first_call:.1f} |"
        )


if __name__ == "__main__":
    main()
