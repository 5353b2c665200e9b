"""Induction variables, and the loops that one of them counts."""

from collections.abc import Iterable
from itertools import takewhile

from letrec.dataclass import dataclass
from letrec.ir.control import IF, LOOP, REPEAT
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import INT, same_representation
from letrec.primitives.scalar import ADD, LESS, SUBTRACT, Elementwise


@dataclass(frozen=True)
class Induction:
    """A 64-bit variable of a loop, which each trip changes by `op(variable, step)`."""

    start: Node
    op: Elementwise
    step: Node

    @property
    def stride(self) -> int | None:
        """What a trip adds, if that is a constant."""
        if not isinstance(self.step, Constant):
            return None
        return int(self.step.value) if self.op is ADD else -int(self.step.value)


def repeats(loop: Apply) -> list[Apply]:
    """The jumps that restart a loop. A manager has them at hand, among its `jumps`."""
    return [node for node in loop.regions[0].walk() if node.op is REPEAT and node.attr is loop]


def inductions(loop: Apply, jumps: Iterable[Apply]) -> dict[Node, Induction]:
    """The variables that every `repeat` among the `jumps` moves by the same value.

    That value need not be the same in every trip.
    """
    again = [jump for jump in jumps if jump.op is REPEAT]
    found: dict[Node, Induction] = {}
    for index, variable in enumerate(loop.regions[0].parameters):
        if again and same_representation(variable.type, INT):
            first, *others = (_step(loop.args[index], variable, j.args[index]) for j in again)
            if first and all(other and _alike(first, other) for other in others):
                found[variable] = first
    return found


def _step(start: Node, variable: Node, following: Node) -> Induction | None:
    if isinstance(following, Apply) and following.op in (ADD, SUBTRACT):
        a, b = following.args
        if a is variable or (b is variable and following.op is ADD):
            return Induction(
                start, ADD if following.op is ADD else SUBTRACT, b if a is variable else a
            )
    return None


def _alike(a: Induction, b: Induction) -> bool:
    return a == b or (a.stride is not None and a.stride == b.stride)


@dataclass(frozen=True)
class CountedLoop:
    """A loop whose `counter` rises by one from `start`, and which is left once it reaches `limit`.

    The body is the `head`, which has no branch and may work out the limit, the `test`, the `branch`
    on it, and the rest. A trip may leave early too.
    """

    node: Apply
    counter: Node
    start: Node
    limit: Node
    head: list[Apply]
    test: Apply
    branch: Apply

    @classmethod
    def of(cls, loop: Apply, jumps: Iterable[Apply] | None = None) -> "CountedLoop | None":
        assert loop.op is LOOP
        (body,) = loop.regions
        head = list(takewhile(lambda node: not node.regions, body.body))
        branch = head[-1].next if head else None
        test = branch.args[0] if branch and branch.op is IF else None
        if not (branch and test in head and isinstance(test, Apply) and test.op is LESS):
            return None
        stays = (n.op.terminates and n.attr is branch for n in branch.regions[1].walk())
        again = (n.op is REPEAT and n.attr is loop for n in branch.regions[1].walk())
        counter, limit = test.args
        if counter.graph is not body or any(stays) or any(again):
            return None
        induction = inductions(loop, repeats(loop) if jumps is None else jumps).get(counter)
        if not induction or induction.stride != 1:
            return None
        head.remove(test)
        return cls(loop, counter, induction.start, limit, head, test, branch)

    @property
    def most_trips(self) -> int | None:
        """How often the body gets past the test, unless it leaves early, if that is a constant."""
        if isinstance(self.start, Constant) and isinstance(self.limit, Constant):
            return max(int(self.limit.value) - int(self.start.value), 0)
        return None
