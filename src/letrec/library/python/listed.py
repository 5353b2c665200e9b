"""What the stand-ins that keep their contents in one list have in common."""

from collections.abc import Iterator
from typing import Any

from letrec.library.registry import takes_unions


def changing(listed: Any) -> Any:
    listed._changes += 0  # tells the boundary that it has changed
    return listed._items


def reader(name: str) -> Any:
    """A method that is that of the list."""
    return lambda self, /, *args: getattr(self._items, name)(*args)


def writer(name: str) -> Any:
    """The same, for one that changes the list."""
    return takes_unions(lambda self, /, *args: getattr(changing(self), name)(*args))


class Listed:
    """A subclass has the fields `_items` and `_changes`."""

    _items: Any

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        yield from self._items

    def __contains__(self, item: Any) -> bool:
        return item in self._items

    __delitem__, pop, remove, reverse = map(writer, ("__delitem__", "pop", "remove", "reverse"))
    index, count = map(reader, ("index", "count"))
