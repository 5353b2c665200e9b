"""Time and memory of compiling long programs, at a number of lines and at a tenth of it.

Each runs in a fresh process on one core, with no cache, after a short program has loaded the
compiler. It takes several minutes and 2 GB, and `--lines 1000` half a minute.
"""

import os
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import harness
import long_programs

JAX_LINES, JAX_PATIENCE = 500, 20


def first_call(kind: str, lines: int, way: str, folder: str) -> tuple[float, float]:
    """Seconds, and the megabytes by which the peak of the process grew."""
    text, x = long_programs.KINDS[kind](lines), long_programs.ARGUMENT
    (path := Path(folder, f"long{lines}.py")).write_text(text)
    plain = runpy.run_path(str(path))["f"]
    library: Any
    if way == "jax":
        import jax as library

        library.config.update("jax_enable_x64", True)
        path.write_text(text.replace("import numpy as np", "import jax.numpy as np"))
    else:
        import letrec as library
    f = runpy.run_path(str(path))["f"]
    compiled = library.jit(f if way == "value" else library.value_and_grad(f))
    memory, start = peak(), time.process_time()
    result = compiled(x)
    value = float(result if way == "value" else result[0])
    spent = time.process_time() - start, peak() - memory
    if abs(value - plain(x)) > 1e-6 * abs(value):
        sys.exit(f"{kind} of {lines} lines gives {value}")
    return spent


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(kind: str, lines: int, way: str, timeout: float | None = None) -> list[float]:
    command = [sys.executable, __file__, "--child", kind, str(lines), way]
    settings = {"LETREC_CACHE_MB": "0", "LETREC_NUM_THREADS": "1"}
    output = subprocess.check_output(command, env=os.environ | settings, timeout=timeout)
    return list(map(float, output.split()))


def row(kind: str, way: str, lines: int) -> list[str]:
    few, many = (measure(kind, count, way) for count in (lines // 10, lines))
    figures = many[0], many[0] / few[0], many[1], many[1] / few[1]
    return [f"{kind}, {way}", *map(harness.figure, figures)]


def beside_jax() -> str:
    ours = harness.figure(measure("Array code", JAX_LINES, "gradient")[0])
    try:
        theirs = harness.figure(measure("Array code", JAX_LINES, "jax", JAX_PATIENCE + 3)[0])
    except subprocess.TimeoutExpired:
        theirs = f"over {JAX_PATIENCE}"
    return f"The gradient of {JAX_LINES} lines of array code takes {ours} s, and in JAX {theirs} s."


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("kinds", nargs="*", default=list(long_programs.KINDS))
    parser.add_argument("--lines", type=int, default=20_000)
    parser.add_argument("--ways", nargs="*", default=["value", "gradient"])
    parser.add_argument("--no-jax", action="store_true")
    parser.add_argument("--child", nargs=3, help="a kind, a number of lines and a way")
    options = parser.parse_args()
    if options.child:
        harness.use_one_core()
        kind, lines, way = options.child
        with tempfile.TemporaryDirectory() as folder:
            first_call(kind, 20, way, folder)
            print(*first_call(kind, int(lines), way, folder))
        return
    head = [f"{options.lines:,} lines", "Seconds", "Times a tenth's", "MB", "Times a tenth's"]
    rows = (row(kind, way, options.lines) for kind in options.kinds for way in options.ways)
    parts = [harness.table(head, rows), *([] if options.no_jax else [beside_jax()])]
    harness.publish({"scaling": "\n\n".join(parts)}, options.write)


if __name__ == "__main__":
    main()
