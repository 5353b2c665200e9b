"""The compiler's own dataclasses behave as Python's do."""

import dataclasses
import pickle
from dataclasses import field, replace

import pytest

from letrec import dataclass as ours
from letrec.errors import Position


def observed(dataclass):
    @dataclass(frozen=True)
    class Point:
        x: float
        y: int = 2
        note: str = field(default="", compare=False, repr=False, kw_only=True)

    @dataclass(frozen=True, slots=True)
    class Single:
        x: float

    @dataclass(frozen=True)
    class Heavy(Point):
        mass: float = 1.0

    @dataclass
    class Bag:
        items: list = field(default_factory=list)
        spare: list = field(default_factory=list, init=False)
        size: int = field(init=False)

        def __post_init__(self):
            self.size = len(self.items)

    @dataclass(eq=False)
    class Token:
        pass

    ring = Bag()
    ring.items.append(ring)
    values = [
        Heavy(1.0), Point(1.0), Point(1.0, note="a"), Point(y=3, x=1.0), replace(Point(1.0), y=3),
        Single(0.5), Single(0.5), Single(-0.5), Bag(), Bag([1]), Bag(items=[1]), Token(), Token(),
    ]  # fmt: skip
    with pytest.raises(TypeError, match=r"Point.__init__\(\) takes from 2 to 3 positional"):
        Point(1.0, 2, "a")
    return (
        [[a == b for a in values] for b in values],
        [repr(value) for value in (*values, ring)],
        [dataclasses.asdict(value) for value in values[:5]],
        len(set(values[:8])),
        (Bag.__hash__, Bag().items is Bag().items, Heavy.__match_args__, Single.__slots__),
        [ours.is_frozen(cls) for cls in (Point, Single, Bag, type("Heir", (Point,), {}))],
    )


def test_they_build_compare_hash_and_print_alike():
    assert observed(ours.dataclass) == observed(dataclasses.dataclass)


def test_a_record_that_holds_nan_equals_its_copy():
    """As a key it must. Python's own do so only before 3.13."""

    @ours.dataclass(frozen=True)
    class Single:
        x: float

    assert replace(single := Single(float("nan"))) == single


def test_one_with_slots_can_be_pickled():
    copy = pickle.loads(pickle.dumps(Position("f.py", 3, function="f")))
    assert (copy, copy.function) == (Position("f.py", 3), "f")
