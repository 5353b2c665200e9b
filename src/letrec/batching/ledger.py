"""What the plan writes down at run time, for the scheduler, the executor and the replay.

Every deferred value lives in the *arena* of its dtype, a flat array, at an offset that the plan
chooses. Tasks of one segment that can share a batch are of one *kind*. The ledger holds only
integers, and the known arrays that tasks need are kept apart, so only those get shadows.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from letrec.batching.segments import Segment
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, INT, Array, List, Record, Scalar, Tuple, Type
from letrec.primitives.heap import NEW_LIST, NEW_RECORD
from letrec.vectorize.axis.stacks import rank_of

ABANDONED = "abandoned"
DEEPEST = "deepest"
"""The highest level. A batched task is a level above all that it waits for."""
SKIPPED = "skipped"
"""How often the plan has gone past late work that might have raised."""
QUEUE = "queue"
"""Every task in program order: its level, its kind, and its index among those of its segment."""
KINDS = "kinds"
"""For each kind: its segment, its index among that segment's, and the size of its weights."""


def dtype_of(value: Node) -> np.dtype[Any]:
    assert isinstance(value.type, Array | Scalar)
    return value.type.dtype


@dataclass
class Place:
    """Where a deferred value is."""

    offset: Node
    shape: list[Node]


@dataclass
class Task:
    inputs: list[Place]
    numbers: list[Node]
    outputs: list[Place]

    def row(self) -> list[Node]:
        places = [n for place in self.inputs + self.outputs for n in (place.offset, *place.shape)]
        return [*places, *self.numbers]

    @classmethod
    def of(cls, segment: Segment, row: Sequence[Node]) -> "Task":
        items = iter(row)
        inputs, outputs = (
            [Place(next(items), [next(items) for _ in range(rank_of(value))]) for value in values]
            for values in (segment.inputs, segment.outputs)
        )
        return cls(inputs, list(items), outputs)


def _rows(types: Iterable[Type]) -> List:
    return List(Tuple(types))


class Ledger:
    """The types of the two records. They gain fields as the plan is written."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = list(segments)
        self.numbers = Record(
            "ledger",
            {ABANDONED: BOOL, DEEPEST: INT, SKIPPED: INT}
            | {QUEUE: _rows([INT] * 3), KINDS: _rows([INT] * 3)},
        )
        self.operands = Record("operands")
        self.arenas: dict[np.dtype[Any], str] = {}
        """The field that counts the elements of each arena."""
        self.uploads: dict[Type, str] = {}
        """For each type, the field that lists known values to be copied in, with their offsets."""
        for segment in segments:
            places = sum(1 + rank_of(value) for value in segment.inputs + segment.outputs)
            row = [INT] * places + [value.type for value in segment.numbers]
            self.numbers.fields |= {self.tasks(segment): _rows(row), self.replayed(segment): INT}
            extents = sum(map(rank_of, segment.inputs)) * segment.is_batched
            key = [value.type for value in segment.shared] + [INT] * extents
            self.operands.fields[self.kinds(segment)] = _rows([INT, *key])

    def tasks(self, segment: Segment) -> str:
        return f"tasks{self.segments.index(segment)}"

    def replayed(self, segment: Segment) -> str:
        return f"replayed{self.segments.index(segment)}"

    def kinds(self, segment: Segment) -> str:
        """Its kinds: the number of each, what its tasks share, and the extents of their inputs."""
        return f"kinds{self.segments.index(segment)}"

    def arena(self, dtype: np.dtype[Any]) -> str:
        name = self.arenas.setdefault(dtype, dtype.name)
        self.numbers.fields[name] = INT
        return name

    def upload(self, type_: Type) -> str:
        if type_ not in self.uploads:
            self.uploads[type_] = f"uploads{len(self.uploads)}"
            self.operands.fields[self.uploads[type_]] = _rows([type_, INT])
        return self.uploads[type_]

    def open(self, w: Builder) -> list[Node]:
        """The two records, empty."""
        return [
            w.emit(
                NEW_RECORD,
                *(
                    w.emit(NEW_LIST, type=field) if isinstance(field, List) else null(field)
                    for field in record.fields.values()
                ),
                type=record,
            )
            for record in (self.numbers, self.operands)
        ]
