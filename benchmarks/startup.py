"""Time the import of letrec, and first calls without and with the cache, in fresh processes.

A first call includes all the imports that it causes. The cold call starts from an empty folder, and
has only the runtime that an install compiles. The second call, which optimises, follows it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

FIRST_CALL = """
import importlib, sys, time, numpy
program = importlib.import_module(f"workloads.programs.{sys.argv[1]}")
args = program.inputs(0, int(sys.argv[2]))
start = time.perf_counter()
import letrec
loss = getattr(program, "loss", None)
function = letrec.value_and_grad(loss) if loss else letrec.jit(program.run)
imported = time.perf_counter()
function(*args)
called = time.perf_counter()
function(*args)
print(imported - start, called - imported, time.perf_counter() - called)
"""


def first_call(name: str, cache: str) -> list[float]:
    """Seconds for the import, and for each call."""
    output = subprocess.check_output(
        [sys.executable, "-c", FIRST_CALL, name, str(harness.USUAL_SIZE)],
        cwd=Path(__file__).parent.parent / "tests",
        env=os.environ | {"LETREC_CACHE_DIR": cache},
    )
    return list(map(float, output.split()))


def row(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        cold = first_call(name, cache)[1:]
        runs = [first_call(name, cache) for _ in range(3)]
    imported, cached, _ = map(min, zip(*runs, strict=True))
    return [f"`{name}`", *map(harness.figure, (imported, *cold, cached))]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("programs", nargs="*", default=harness.PROGRAMS)
    options = parser.parse_args()
    head = [
        "Program",
        "`import letrec`, s",
        "Empty cache, s",
        "Second call, s",
        "From the cache, s",
    ]
    harness.publish({"startup": harness.table(head, map(row, options.programs))}, options.write)


if __name__ == "__main__":
    main()
