"""What is settled about a derivative's arguments before the program is optimised."""

from collections.abc import Hashable, Sequence
from random import Random

from letrec.analysis.moves import Path
from letrec.host.standins import class_in_python
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Heap, Record
from letrec.primitives.replay import RECORD

Field = tuple[Heap, str]
"""A field of all objects of one type, or the items of all such lists."""


def varied_indices(request: Apply) -> tuple[int, ...]:
    return request.attr.indices if request.op is RECORD else request.attr  # type: ignore[no-any-return]


def is_generator(heap: object) -> bool:
    """`random.Random` keeps a spare float, which is no variable."""
    return isinstance(heap, Record) and class_in_python(heap.cls) is Random


class Plan(Record):
    """The type of an extra argument, which only a derivative with state or links has.

    Without one, all writes to a differentiated argument go to a copy. Its fields are the flags
    that the function raises when something proves to be scratch.
    """

    def __init__(self) -> None:
        super().__init__("plan")
        self.scratch: set[Field] | None = None
        """The fields whose assignments go to a copy, if not all do."""
        self.arrays: set[tuple[Hashable, Path]] = set()
        """The arrays that are not copied, each in a field or at a parameter's index."""
        self.fates: dict[Field, list[str]] = {}
        """The fields whose changes reach the caller, unless one of these flags has been raised."""
        self.links: set[Field] = set()
        """The outside variables that the argument's own functions read."""

    @staticmethod
    def among(parameters: Sequence[Node]) -> "Plan":
        return next((p.type for p in parameters if isinstance(p.type, Plan)), None) or Plan()
