"""Run parallel loops, their gradients and a shared kernel under Valgrind's race detector.

    python tests/robustness/under_helgrind.py

They are compiled outside it, into a cache. A planted race comes last, and has to be noticed.
"""

import os
import subprocess
import sys
import tempfile
from unittest import mock

from under_valgrind import BEGIN, FAULT, TESTS, pretend_one_processor

_UNORDERED = {"take_pieces", "make_piece", "take_chunks", "note_piece", "_give_way", "run_pieces"}
_FREE_PART_OF_POOL = 960


def show_atomics():
    """Helgrind sees only the order that locks give, so the atomic steps take one.

    Those that hand out work do not, and so any two pieces count as having run at once.
    """
    from letrec import settings
    from letrec.native import libc
    from letrec.native.runtime import atomics

    def locked(step):
        def write(*args):
            f, frame = next(arg.code for arg in args if hasattr(arg, "code")), sys._getframe(1)
            while frame.f_code.co_name in ("_read", "_update", "write"):
                frame = frame.f_back
            if frame.f_code.co_name in _UNORDERED:
                return step(*args)
            libc.mutex_lock(
                f, lock := f.module.symbol(f, settings.address_of_pool) + _FREE_PART_OF_POOL
            )
            found = step(*args)
            libc.mutex_unlock(f, lock)
            return found

        return write

    atomics.read, atomics.update = locked(atomics.read), locked(atomics.update)


def excuse_the_callers_counts():
    """A worker reads an older object's count only to see that it is low, whatever the caller adds.

    So the caller's stores become atomic, which Helgrind takes for reads. A worker's do not.
    """
    from letrec.native.assembly import Value
    from letrec.native.runtime import structures as s

    def store(address, place, value, plain=Value.__setitem__):
        f = address.code
        if place is not s.COUNT:
            return plain(address, place, value)
        with f.either(f.context[s.IS_AIDE]) as otherwise:
            plain(address, place, value)
            otherwise()
            f.emit(place.type, f"atomicrmw xchg {address}, {f.value(place.type, value)} monotonic")

    Value.__setitem__ = store


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def racy(out, count):
    for i in range(count):
        out[0] += fib(i % 5 + 14)


def run():
    sys.path[0] = str(TESTS)
    pretend_one_processor()
    show_atomics()
    excuse_the_callers_counts()
    import numpy as np
    from parallel import test_gradients as gradients
    from parallel import test_loops as loops
    from parallel import test_sweeps as sweeps
    from parallel.sharing import outcome

    import letrec
    from letrec.native.runtime.workers import pieces_assisted
    from letrec.parallel.memory import TripMemory

    rng = np.random.default_rng(0)
    table, springs = rng.random((200, 50)), [gradients.Spring(0.5, rng.random(12), 1)]
    table[150, 20] = -1
    calls = [
        (letrec.jit(loops.summaries), rng.normal(size=300)),
        (letrec.jit(loops.forest), 100, rng.random(700)),
        (loops.SPREAD, table, table.copy(), 0, [-1]),
        (letrec.grad(gradients.energy, (0, 1, 2)), springs, table[:, :12], 0.7, rng.random(200)),
        (letrec.grad(gradients.price, (0, 1)), 0.3, rng.normal(size=(1000, 50))),
        (letrec.grad(sweeps.stacked, (0, 1)), rng.random(40), rng.random((300, 40))),
        (letrec.grad(sweeps.mapped, (0, 1)), rng.random(40), rng.random((600, 40))),
        (letrec.grad(sweeps.stepped), rng.normal(size=200)),
        (letrec.jit(lambda x: np.tanh(x[:, None] * x).sum(0)), rng.random(400)),
    ]
    planted = letrec.jit(racy), np.zeros(1), 200
    letrec.threads(1)
    for function, *args in calls:
        outcome(function, args)
    with mock.patch.object(TripMemory, "_keep_in_order"):
        outcome(planted[0], planted[1:])
    letrec.threads(3)
    for mark, group in ((BEGIN, calls), (FAULT, [planted])):
        os.write(2, mark.encode())
        for function, *args in group * 2:
            before = pieces_assisted()
            outcome(function, args)
            print(f"workers took {pieces_assisted() - before} pieces of {function}", flush=True)
    os._exit(0)


def main():
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "LETREC_CACHE_DIR": cache, "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, __file__, "--run"]
        subprocess.run(command, env=env, check=True, capture_output=True)
        helgrind = ["valgrind", "--quiet", "--tool=helgrind", "--fair-sched=yes", *command]
        log = subprocess.run(helgrind, env=env, stderr=subprocess.PIPE, text=True).stderr
    real, _, planted = log.partition(BEGIN)[2].partition(FAULT)
    print(real, end="")
    if "Possible data race" not in planted:
        sys.exit(f"Helgrind did not notice the planted race:\n{log[-3000:]}")
    sys.exit("Helgrind found errors" if real.strip() else None)


if __name__ == "__main__":
    run() if sys.argv[1:] == ["--run"] else main()
