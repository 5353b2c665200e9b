"""What `f.profile` returns, and how it looks as text and in a notebook."""

import html
import linecache
import os
from dataclasses import dataclass

_SHOWN = 0.005
"""The least share of the time or of the tape for which a line is shown."""
_ENOUGH_SAMPLES = 100
_HEADINGS = "time", "forward", "reverse", "tape", "line", "source"
_FIGURES = 4


@dataclass(frozen=True)
class ProfiledLine:
    """The cost of one line in one call. That of the user's functions which it calls is theirs."""

    file: str
    line: int
    forward: float
    """Seconds outside a reverse sweep."""
    reverse: float
    """Seconds in a reverse sweep."""
    tape: int
    """Bytes of this line's values that were kept for a reverse sweep."""
    notes: tuple[str, ...]
    """What the optimisers did with it, as `explain` says."""

    @property
    def seconds(self) -> float:
        return self.forward + self.reverse

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass(frozen=True, repr=False)
class Profile:
    """The costs of a call. Print it, or let a notebook show it."""

    name: str
    seconds: float
    """The time of one call."""
    boundary: float
    """The part of that spent on passing arguments and results."""
    lines: tuple[ProfiledLine, ...]
    """The slowest first."""
    calls: int
    samples: int

    def _title(self) -> str:
        tape = sum(line.tape for line in self.lines)
        calls = "1 call" if self.calls == 1 else f"{self.calls:,} calls"
        title = f"{self.name}: {_time(self.seconds)} a call"
        title += f", {_size(tape)} of tape" if tape else ""
        title += f" ({self.samples:,} samples in {calls})"
        if self.samples < _ENOUGH_SAMPLES:
            title += ". That is too few to trust: profile a longer call."
        return title

    def _rows(self) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
        """The cells of each row, and its notes."""
        least_time = _SHOWN * self.seconds
        least_tape = _SHOWN * sum(line.tape for line in self.lines)
        rows: list[tuple[tuple[str, ...], tuple[str, ...]]] = []
        for line in self.lines:
            if line.seconds >= least_time or line.tape > least_tape:
                costs = _time(line.forward), _time(line.reverse), _size(line.tape)
                place = f"{os.path.basename(line.file)}:{line.line}"
                rows.append(((self._share(line.seconds), *costs, place, line.source), line.notes))
        if self.boundary >= least_time:
            times = self._share(self.boundary), _time(self.boundary)
            rows.append(((*times, "", "", "", "(passing arguments and results)"), ()))
        return rows

    def _share(self, seconds: float) -> str:
        return f"{seconds / self.seconds:.0%}"

    def __repr__(self) -> str:
        rows = [(_HEADINGS, ()), *self._rows()]
        widths = [max(map(len, column)) for column in zip(*(row for row, _ in rows), strict=True)]
        indent, lines = " " * (sum(widths[:-1]) + 2 * len(widths)), [self._title()]
        for cells, notes in rows:
            padded = [
                cell.rjust(width) if index < _FIGURES else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
            ]
            lines += ["  ".join(padded).rstrip(), *(f"{indent}# {note}" for note in notes)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            sides = ["right"] * _FIGURES + ["left"] * 3
            pairs = zip(sides, cells, strict=True)
            inner = "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in pairs)
            return f"<tr>{inner}</tr>"

        rows = [row("th", [*_HEADINGS, "notes"])]
        for cells, notes in self._rows():
            *figures, source = map(html.escape, cells)
            notes_cell = "<br>".join(map(html.escape, notes))
            rows.append(row("td", [*figures, f"<code>{source}</code>", notes_cell]))
        return f"<p>{html.escape(self._title())}</p><table>{''.join(rows)}</table>"


def _scaled(amount: float, units: tuple[str, ...]) -> str:
    """Three digits, in the first of the units that allows it. Each is a thousand of the last."""
    for unit in units:
        if amount < 999.5 or unit == units[-1]:
            break
        amount /= 1000
    return f"{float(f'{amount:.3g}'):g} {unit}" if amount else ""


def _time(seconds: float) -> str:
    return _scaled(seconds * 1e9, ("ns", "us", "ms", "s"))


def _size(count: int) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB"))
