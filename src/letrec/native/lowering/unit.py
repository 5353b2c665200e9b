"""What the lowering of one program shares, and the table of rules for primitives."""

from collections.abc import Callable, Hashable
from dataclasses import field
from typing import TYPE_CHECKING, Protocol

from letrec.dataclass import dataclass
from letrec.host.sharing import Sharing, Turn
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Primitive
from letrec.ir.types import Heap, Type
from letrec.native.assembly import Code, Module, Value
from letrec.native.layout import Layouts, Words
from letrec.native.target import Target

if TYPE_CHECKING:
    from letrec.ir.nodes import Graph
    from letrec.native.lowering.functions import Signature
    from letrec.native.lowering.probes import Probes


class Boundary(Protocol):
    """What the program's own code needs of the boundary with Python."""

    def prepare(self, f: Code, node: Apply, operands: list[Words]) -> None:
        """Write what must come ahead of a node that may use an object which Python shares."""

    def offer_turn(self, f: Code, turn: Turn) -> None:
        """Write a place where other code may get to run."""

    def adopt(self, type_: Type, python: Value) -> Words:
        """The value of an object that the arguments hold."""

    def export(self, f: Code, type_: Type, words: Words) -> Value:
        """Python's object for a value."""


@dataclass
class Unit:
    """One program on its way to LLVM.

    `sites` numbers the nodes that make exceptions. `sharing` and `takes_snapshots` are the entry's,
    and `outside` is the type of its first parameter. `reach` tells of the three that follow.
    """

    target: Target
    layouts: Layouts
    sharing: Sharing
    overwritten: set[tuple[Heap, str]]
    sites: dict[Apply, int]
    takes_snapshots: bool
    outside: Type | None
    lent: set[Heap]
    returning: set[Heap]
    unread: frozenset[tuple[Heap, str]]
    probes: "Probes | None" = None
    boundary: Boundary = field(init=False)
    module: Module = field(default_factory=Module)
    kernels: Module = field(default_factory=lambda: Module(tag="k"))
    written: dict[Hashable, tuple[str, list[str]]] = field(default_factory=dict)
    """For each form of kernel, the name of its function and the types of what that returns."""
    turning: set[Apply] = field(default_factory=set)
    """The nodes whose matrices may lie by columns."""
    tape_sites: dict[Apply, int] = field(default_factory=dict)
    """For a push, the site of the loop to blame if memory runs out."""
    signatures: "dict[Graph, Signature]" = field(default_factory=dict)
    reused: dict[Apply, Value] = field(default_factory=dict)
    """For a record that is about to be made, the block of one that has just died, or null."""

    def __post_init__(self) -> None:
        self.module.target = self.kernels.target = self.target


Rule = Callable[..., Words | None]
"""`rule(code, unit, node, *operands)` gives the words of the node's value, or of its results."""
RULES: dict[Primitive, Rule] = {}


def lowers(*primitives: Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register
