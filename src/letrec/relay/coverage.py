"""Whether patterns cover every value, by Maranget's "Warnings for pattern matching" (2007)."""

from collections.abc import Sequence

from letrec.relay.syntax import Destructure, Syntax
from letrec.relay.types import Breach
from letrec.relay.walking import Walk, finish

MAX_WORK = 2_000_000
"""Patterns looked at. The question is NP-hard, so some limit has to be."""

_Row = tuple[Destructure | None, ...]
"""The patterns that one clause has left. None matches anything."""


def missing_case(patterns: Sequence[Syntax]) -> str | None:
    """A value, as a pattern, that none of these checked patterns matches."""
    found = finish(_Search().missing([_row([pattern]) for pattern in patterns], 1))
    return found[0] if found else None


def _row(patterns: Sequence[Syntax]) -> _Row:
    return tuple(pattern if isinstance(pattern, Destructure) else None for pattern in patterns)


def _spelled(name: str | None, parts: list[str]) -> str:
    return name if name and not parts else f"{name or ''}({', '.join(parts)})"


class _Search:
    def __init__(self) -> None:
        self.work = 0

    def missing(self, rows: list[_Row], width: int) -> Walk[list[str] | None]:
        """`width` values that no row matches."""
        self.work += 1 + len(rows) * width
        if self.work > MAX_WORK:
            raise Breach("this match is too intricate to check: split it, or use `match?`")
        if not rows:
            return ["_"] * width
        if any(not any(row) for row in rows):
            return None
        by_name: dict[str | None, list[_Row]] = {}
        for row in rows:
            if row[0]:
                by_name.setdefault(row[0].name, []).append((*_row(row[0].parts), *row[1:]))
        defaults = [row[1:] for row in rows if not row[0]]
        sample = next((row[0] for row in rows if row[0]), None)
        forms: dict[str | None, int] = {}
        if sample and sample.constructor:
            forms = {c.name: len(c.fields) for c in sample.constructor.owner.constructors}
        elif sample:
            forms = {None: len(sample.parts)}
        absent = [_spelled(name, ["_"] * n) for name, n in forms.items() if name not in by_name]
        if absent or not forms:
            rest = yield self.missing(defaults, width - 1)
            return None if rest is None else [absent[0] if absent else "_", *rest]
        for name, count in forms.items():
            widened = [(None,) * count + row for row in defaults]
            found = yield self.missing(by_name[name] + widened, count + width - 1)
            if found is not None:
                return [_spelled(name, found[:count]), *found[count:]]
        return None
