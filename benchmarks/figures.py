"""Measure every figure of docs/speed.md, and write it there. It needs an idle machine."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = (
    *("speed", "kernel_speed", "batching", "boundary"),
    *("numpy_speed", "derivatives", "pullbacks", "sparse_speed", "gradbench_speed"),
    *("cores", "threads", "long_tapes", "startup", "scaling", "packages", "toolkit"),
)


def main() -> None:
    folder = Path(__file__).parent
    failed = [
        name
        for name in BENCHMARKS
        if subprocess.call([sys.executable, folder / f"{name}.py", "--write"])
    ]
    sys.exit(f"These failed: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
