"""Time the import of letrec, and first calls without and with the cache, in fresh processes.

    python benchmarks/startup.py [PROGRAM...]

Times are process CPU time on one thread, and a first call includes all the imports that it causes.
The cold call starts from an empty folder, so it also compiles the runtime.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import PROGRAMS, USUAL_SIZE

FIRST_CALL = """
import importlib, sys, time, numpy
program = importlib.import_module(f"workloads.programs.{sys.argv[1]}")
args = program.inputs(0, int(sys.argv[2]))
start = time.process_time()
import letrec
loss = getattr(program, "loss", None)
function = letrec.value_and_grad(loss) if loss else letrec.jit(program.run)
imported = time.process_time()
function(*args)
print(imported - start, time.process_time() - imported)
"""


def first_call(name: str, cache: str) -> list[float]:
    """Seconds for the import, and for the call."""
    output = subprocess.check_output(
        [sys.executable, "-c", FIRST_CALL, name, str(USUAL_SIZE)],
        cwd=Path(__file__).parent.parent / "tests",
        env=os.environ | {"LETREC_CACHE_DIR": cache},
    )
    return list(map(float, output.split()))


def main(names: list[str]) -> None:
    print(f"{'':14} {'import, s':>10} {'cold, s':>10} {'cached, s':>10} {'ratio':>7}")
    for name in names or PROGRAMS:
        with tempfile.TemporaryDirectory() as cache:
            cold = first_call(name, cache)[1]
            runs = [first_call(name, cache) for _ in range(3)]
        imported, cached = map(min, zip(*runs, strict=True))
        print(f"{name:14} {imported:10.3f} {cold:10.2f} {cached:10.3f} {cold / cached:7.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
