"""What the stand-ins that keep their contents in one list have in common."""

from collections.abc import Iterator
from typing import Any


class Listed:
    """A subclass has the fields `_items` and `_changes`."""

    _items: Any

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        yield from self._items

    def __contains__(self, item: Any) -> bool:
        return item in self._items

    def __delitem__(self, index: Any) -> None:
        del changing(self)[index]

    def pop(self, index: Any = -1, /) -> Any:
        return changing(self).pop(index)

    def remove(self, item: Any, /) -> None:
        changing(self).remove(item)

    def reverse(self) -> None:
        changing(self).reverse()

    def index(self, *args: Any) -> Any:
        return self._items.index(*args)

    def count(self, item: Any, /) -> Any:
        return self._items.count(item)


def changing(listed: Any) -> Any:
    listed._changes += 0  # tells the boundary that it has changed
    return listed._items
