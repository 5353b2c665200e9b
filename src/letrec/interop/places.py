"""Finding and replacing another library's arrays in a nested value."""

import gc
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from operator import is_
from typing import Any, NamedTuple

from letrec.host.closures import CompiledClosure, KeptTape
from letrec.host.parts import ATOMS, Parts, children_of, form_of, with_children

_MOST_PLACES = 1 << 20

_Reader = Callable[[Any], Parts]


def instances_in(root: Any, classes: Any) -> Iterator[Any]:
    """Those anywhere in a value. Going a level at a time leaves most of the walk to C."""
    has_parts = dict[type, bool]()
    level, seen = [root], set[int]()
    while level:
        met = dict(zip(map(type, level), level, strict=True))
        if wanted := {cls for cls, example in met.items() if isinstance(example, classes)}:
            yield from (part for part in level if type(part) in wanted)
        for cls in met.keys() - has_parts.keys():
            has_parts[cls] = issubclass(cls, CompiledClosure) or _reader(cls) is not None
            has_parts[cls] &= not issubclass(cls, KeptTape)
        new = {id(part): part for part in level if has_parts[type(part)] and id(part) not in seen}
        seen.update(new)
        level = gc.get_referents(*new.values())


class _Step(NamedTuple):
    parent: int
    key: Any
    cls: type | None
    """That of the container or object that is there. None for a leaf."""


class Occurrences:
    """The ways from the top of a value down to each occurrence of a leaf of some classes.

    Only what is on those ways is ever rebuilt. The rest, such as a tree of ints, keeps its
    identity, its sharing and its cycles.
    """

    def __init__(self, value: Any, classes: tuple[type, ...]) -> None:
        self._steps = steps = list[_Step]()
        """In preorder."""
        if isinstance(value, classes):
            steps.append(_Step(-1, None, None))
            return
        if not any(True for _ in instances_in(value, classes)):
            return
        readers: dict[type, _Reader | None] = {}
        atoms = ATOMS.difference(classes)
        barren: dict[int, Any] = {}
        is_in_cycle: dict[int, bool] = {}  # has the objects that are being walked
        stack: list[tuple[int, Any, Iterator[Any]]] = [(-1, None, iter([(None, value)]))]
        while stack:
            index, whole, parts = stack[-1]
            for key, part in parts:
                if (cls := type(part)) in atoms or id(part) in barren:
                    continue
                if isinstance(part, classes):
                    steps.append(_Step(index, key, None))
                elif id(part) in is_in_cycle:
                    is_in_cycle[id(part)] = True
                elif read := readers.get(cls) or readers.setdefault(cls, _reader(cls)):
                    is_in_cycle[id(part)] = False
                    stack.append((len(steps), part, iter(read(part))))
                    steps.append(_Step(index, key, cls))
                    break
            else:
                stack.pop()
                has_cycle = is_in_cycle.pop(id(whole), False)
                if stack and index == len(steps) - 1:
                    barren[id(whole)] = whole
                    steps.pop()
                elif has_cycle:
                    raise ValueError(f"a {type(whole).__name__} that holds arrays contains itself")
                elif len(steps) > _MOST_PLACES:
                    raise ValueError(
                        f"more than {_MOST_PLACES:,} places in this value hold an array, counting "
                        "a shared part each time it occurs: stack the arrays, and link by index"
                    )

    def take(self, value: Any) -> list[Any]:
        """What is at these places in a value of the same structure."""
        found, _ = self._follow(value)
        return [part for step, part in zip(self._steps, found, strict=True) if step.cls is None]

    def fill(self, value: Any, leaves: Iterable[Any]) -> Any:
        """A value like this one, with other leaves at these places."""
        (found, children), leaves = self._follow(value), list(leaves)
        for index, (parent, key, cls) in reversed(list(enumerate(self._steps))):
            new = with_children(found[index], children[index]) if cls else leaves.pop()
            children[parent][key] = new
        return children[-1][None]

    def guard(self, filled: Any) -> Callable[[], None]:
        """A function that raises if a part which `fill` has rebuilt is then written to."""
        found, children = self._follow(filled)

        def check() -> None:
            for index, then in children.items():
                if index >= 0 and _has_changed(found[index], then):
                    raise TypeError(
                        f"the function changed a {type(found[index]).__name__} that holds another "
                        "library's arrays, of which it only gets a copy: return the new values, or "
                        "keep them in an object without such arrays"
                    )

        return check

    def _follow(self, value: Any) -> tuple[list[Any], dict[int, dict[Any, Any]]]:
        """The part that each step reaches, and the children of those that are not leaves."""
        found, children = list[Any](), {-1: {None: value}}
        for index, (parent, key, cls) in enumerate(self._steps):
            if key not in children[parent]:
                raise TypeError(f"a {type(found[parent]).__name__} lacks the part {key!r}")
            found.append(part := children[parent][key])
            if cls:
                if type(part) is not cls:
                    raise TypeError(f"expected a {cls.__name__}, not a {type(part).__name__}")
                children[index] = children_of(part) or {}
        return found, children


def _has_changed(value: Any, then: dict[Any, Any]) -> bool:
    """A cached property does not count, since it can be computed again."""
    now = children_of(value) or {}
    for key in now.keys() - then.keys():
        if isinstance(getattr(type(value), str(key), None), cached_property):
            del now[key]
    return list(now) != list(then) or not all(map(is_, now.values(), then.values()))


def _find_reader(cls: type) -> _Reader | None:
    form = form_of(cls)
    return form.parts if form and form.is_tree else None


_reader: Callable[[type], _Reader | None] = lru_cache(256)(_find_reader)
