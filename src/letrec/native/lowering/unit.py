"""What the lowering of one program shares, and the table of rules for primitives."""

from collections.abc import Callable
from dataclasses import dataclass, field

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Primitive
from letrec.ir.types import Heap, Type
from letrec.native.assembly import Module, Value
from letrec.native.layout import Layouts, Words
from letrec.native.target import Target


@dataclass
class Unit:
    """One program on its way to LLVM.

    `sites` numbers the nodes that make exceptions. `written` and `takes_snapshots` are the entry's.
    """

    target: Target
    layouts: Layouts
    written: frozenset[tuple[Heap, str]]
    overwritten: set[tuple[Heap, str]]
    sites: dict[Apply, int]
    takes_snapshots: bool
    module: Module = field(default_factory=Module)
    kernels: Module = field(default_factory=Module)
    reused: dict[Apply, Value] = field(default_factory=dict)
    """For a record that is about to be made, the block of one that has just died, or null."""

    def written_flag(self, type_: Type, name: str) -> int:
        """The bit of an object's flags that says this field was assigned, or 0 if none must."""
        if not isinstance(type_, Heap) or (type_, name) not in self.written:
            return 0
        names = [other for other in type_.fields if (type_, other) in self.written]
        return 1 << names.index(name) % 8


Rule = Callable[..., Words | None]
"""`rule(code, unit, node, *operands)` gives the words of the node's value, or of its results."""
RULES: dict[Primitive, Rule] = {}


def lowers(*primitives: Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register
