"""What some values lead to, as far as their types tell."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator

from letrec.analysis.moves import Holder, Location, Slot, slots
from letrec.analysis.type_properties import TypeProperties, contents
from letrec.autodiff.flow import locations
from letrec.ir.components import reachable
from letrec.ir.types import Heap, Type

_Choice = Callable[[Location, Type], bool]


def recursive_types(heaps: Iterable[Heap]) -> set[Heap]:
    """Of these types and those that they hold, the ones that can hold themselves."""
    found = filter(TypeProperties().recursive, reachable(list[Type](heaps), contents))
    return {type_ for type_ in found if isinstance(type_, Heap)}


class Places:
    """The locations that some holders reach, by the slots that `follows` admits."""

    def __init__(
        self, roots: Iterable[Holder], follows: Callable[[Slot], bool] = lambda slot: True
    ) -> None:
        def inside(holder: Holder) -> Iterator[Slot]:
            for _, leaf in locations(holder):
                yield from filter(follows, slots(leaf)) if isinstance(leaf, Heap) else ()

        self.holders: list[Holder] = reachable(roots, inside)
        self.leaves = dict(found for holder in self.holders for found in locations(holder))
        """The type of the leaf at each location."""
        self.objects = {at: leaf for at, leaf in self.leaves.items() if isinstance(leaf, Heap)}
        self._holding: defaultdict[Hashable, list[Location]] = defaultdict(list)
        for location, leaf in self.objects.items():
            self._holding[leaf].append(location)

    def leading_to(self, wanted: _Choice, but: Container[Location] = ()) -> dict[Location, Type]:
        """The wanted leaves, and the objects on the way to them, `but` for some locations."""
        return {at: leaf for at, leaf in self._found(wanted, self._owners).items() if at not in but}

    def sharing(self, wanted: _Choice) -> dict[Location, Type]:
        """Like `leading_to`, with every other way by which one of those objects may be reached."""
        return self._found(wanted, lambda at: self._owners(at) + self._holding[self.leaves[at]])

    def _owners(self, location: Location) -> list[Location]:
        holder, _ = location
        return self._holding[holder.owner] if isinstance(holder, Slot) else []

    def _found(
        self, wanted: _Choice, more: Callable[[Location], list[Location]]
    ) -> dict[Location, Type]:
        found = reachable((at for at, leaf in self.leaves.items() if wanted(at, leaf)), more)
        return {location: self.leaves[location] for location in found}
