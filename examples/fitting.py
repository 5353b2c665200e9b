"""What the examples share: their flags, and a table and a figure of what they have found."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def at_least(low: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}, not {text}")
        return int(text)

    return integer


def picture_file(text: str) -> Path:
    path = Path(text)
    if path.suffix not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"must end in .png, .svg or .pdf, not {text}")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no directory {path.parent}")
    if not find_spec("matplotlib"):
        raise argparse.ArgumentTypeError("needs matplotlib, which the `plot` extra installs")
    return path


def parse(about: str | None, argv: list[str] | None, **sizes: int) -> argparse.Namespace:
    """Each size gets a flag, with that default."""
    parser = argparse.ArgumentParser(description=about)
    for name, default in sizes.items():
        parser.add_argument(
            f"--{name}", type=at_least(2), default=default, help=f"default: {default}"
        )
    parser.add_argument("--seed", type=at_least(0), default=0, help="default: 0")
    parser.add_argument("--plot", type=picture_file, metavar="FILE", help="draw the result there")
    return parser.parse_args(argv)


def tabulate(names: Iterable[str], true: Iterable[float], found: Iterable[float]) -> None:
    print(f"{'':20}{'true':>9}{'found':>9}")
    for row in zip(names, true, found, strict=True):
        print("{:20}{:9.4f}{:9.4f}".format(*row))


@contextmanager
def figure(path: Path, columns: int = 1, size: tuple[float, float] = (7, 4)) -> Iterator[Any]:
    """Axes to draw on, which are then saved."""
    from matplotlib.figure import Figure

    drawing = Figure(size, layout="constrained")
    yield drawing.subplots(1, columns)
    drawing.savefig(path)
