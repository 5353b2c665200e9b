"""Shows whether the LLVM text of the test programs differs from that of an earlier commit.

    python tests/llvm_text.py [REVISION] [--keep FOLDER]

A change that only rearranges the compiler should leave every text as it was. Both compilers get
today's programs. The exit status is 1 if any text differs.
"""

import argparse
import difflib
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent


def calls():
    """The name, compiled function and arguments of each test program."""
    import letrec

    for path in sorted(TESTS.glob("programs/samples/*.py")):
        program = importlib.import_module(f"programs.samples.{path.stem}")
        yield path.stem, letrec.value_and_grad(program.main, program.WRT), program.inputs()[0]
    for path in sorted(TESTS.glob("workloads/programs/[a-z]*.py")):
        program = importlib.import_module(f"workloads.programs.{path.stem}")
        if hasattr(program, "loss"):
            yield path.stem, letrec.value_and_grad(program.loss), program.inputs(0, 1)
        elif hasattr(program, "run"):
            yield path.stem, letrec.jit(program.run), program.inputs(0, 1)


def write_texts(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, function, args in calls():
        (folder / f"{name}.ll").write_text(function.ir(*args, stage="llvm"))


def start_writing(source, folder):
    command = [sys.executable, __file__, "--write", folder]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(source)})


def changed_lines(before, after):
    lines = (path.read_text().splitlines() for path in (before, after))
    return sum(line[0] in "+-" for line in list(difflib.unified_diff(*lines, n=0))[2:])


def compare(revision, scratch, folder):
    archive = scratch / "source.tar"
    subprocess.run(["git", "archive", "-o", archive, revision, "src"], cwd=TESTS.parent, check=True)
    shutil.unpack_archive(archive, scratch)
    before, after = folder / "before", folder / "after"
    writers = [start_writing(scratch / "src", before), start_writing(TESTS.parent / "src", after)]
    if any([writer.wait() for writer in writers]):  # noqa: C419  (both must end)
        sys.exit("a program did not compile")
    counts = {new.stem: changed_lines(before / new.name, new) for new in sorted(after.iterdir())}
    for name, count in counts.items():
        if count:
            print(f"{name}: {count} lines differ")
    print(f"{list(counts.values()).count(0)} of {len(counts)} texts are the same as at {revision}")
    return any(counts.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("revision", nargs="?", default="HEAD")
    parser.add_argument("--keep", type=Path, help="leave the texts in this folder")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write_texts(options.write)
    with tempfile.TemporaryDirectory() as scratch:
        return compare(options.revision, Path(scratch), options.keep or Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
