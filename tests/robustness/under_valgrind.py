"""Run the test programs and their gradients under Valgrind, which takes about two minutes.

    python tests/robustness/under_valgrind.py

They are compiled outside it, into a cache. A release too many comes last, and has to be noticed.
"""

import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parent.parent
BEGIN, FAULT = "-- programs --\n", "-- planted fault --\n"


def pretend_one_processor():
    """Valgrind emulates another processor, for which the cache would have nothing."""
    import llvmlite.binding as llvm

    features = dict.fromkeys(["64bit", "sse2", "avx", "avx2", "fma"], True)
    llvm.get_host_cpu_name = lambda: "haswell"
    llvm.get_host_cpu_features = lambda: llvm.targets.FeatureMap(features)


def calls():
    import numpy as np
    from robustness import allocating
    from robustness import test_snapshots as snapshots
    from robustness.support import chain

    import letrec

    for path in sorted(TESTS.glob("programs/samples/*.py")):
        program = importlib.import_module(f"programs.samples.{path.stem}")
        for args in program.inputs():
            yield letrec.value_and_grad(program.main, program.WRT, allow_int=True), args
    for path in sorted(TESTS.glob("workloads/programs/*.py")):
        program = importlib.import_module(f"workloads.programs.{path.stem}")
        if hasattr(program, "loss"):
            yield letrec.value_and_grad(program.loss), program.inputs(0, 3)
        elif hasattr(program, "run"):
            yield letrec.jit(program.run), program.inputs(0, 3)
    for kind in range(3):
        yield letrec.jit(allocating.make_cycles), (100, kind)
    yield letrec.jit(allocating.churn), ([allocating.Vertex(i, []) for i in range(20)], 3000)
    yield letrec.jit(allocating.spell), (300,)
    yield letrec.jit(allocating.call_back), (3,)
    yield letrec.grad(allocating.fragile), (np.ones(9), chain(5), 3)
    for snapshot in [letrec.put(snapshots.medley())] * 2:
        yield letrec.jit(snapshots.identity), (snapshot,)


def run():
    sys.path[0] = str(TESTS)
    pretend_one_processor()
    from robustness.test_debug_allocator import RELEASE, faulty

    import letrec

    planned, fault = list(calls()), faulty(RELEASE)
    print(BEGIN, end="", file=sys.stderr, flush=True)
    for function, args in planned:
        try:
            function(*args)
        except (letrec.CompileError, SystemError):
            raise
        except Exception as error:  # some of the inputs are meant to fail
            print(f"{function.__module__}: {error!r}")
    print(f"{len(planned)} calls, {letrec.live_objects()} objects leaked")
    if os.environ["LETREC_MALLOC"] == "malloc":
        print(FAULT, end="", file=sys.stderr, flush=True)
        fault(0)
    sys.stdout.flush()
    os._exit(0)


def main():
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--run"]
        shared = os.environ | {"LETREC_CACHE_DIR": cache, "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(command, env=shared | {"LETREC_MALLOC": "debug"}, check=True)
        # With plain "malloc", CPython 3.11 itself reads an unset digit of every zero.
        watched = shared | {"LETREC_MALLOC": "malloc", "PYTHONMALLOC": "malloc_debug"}
        valgrind = ["valgrind", "--quiet", "--error-limit=no", *command]
        log = subprocess.run(valgrind, env=watched, stderr=subprocess.PIPE, text=True).stderr
    real, _, planted = log.partition(BEGIN)[2].partition(FAULT)
    print(real, end="")
    if not re.search("Invalid (read|write)", planted):
        sys.exit(f"Valgrind did not notice the planted fault:\n{log[-3000:]}")
    sys.exit("Valgrind found errors" if real else None)


if __name__ == "__main__":
    run() if sys.argv[1:] == ["--run"] else main()
