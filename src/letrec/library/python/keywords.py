"""Keyword arguments whose names are only known at run time."""

from typing import Any

from letrec.library.registry import takes_unions


@takes_unions
def merged(*sources: Any) -> Any:
    table = {}
    for source in sources:
        for name in source.keys():  # noqa: SIM118
            if not isinstance(name, str):
                raise TypeError("keywords must be strings")
            if name in table:
                raise TypeError(f"got multiple values for keyword argument '{name}'")
            table[name] = source[name]
    return table


def remaining(table: Any, taken: Any, given: Any, is_open: bool) -> Any:
    """The entries that no parameter has `taken`. Those `given` have come by another way."""
    others = {}
    for name, value in table.items():
        if name in given:
            raise TypeError(f"got multiple values for argument '{name}'")
        if name not in taken:
            if not is_open:
                raise TypeError(f"got an unexpected keyword argument '{name}'")
            others[name] = value
    return others
