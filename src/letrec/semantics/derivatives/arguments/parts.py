"""The parts of a differentiated argument, with the names and annotations that the user knows."""

import ast
import inspect
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from letrec.analysis.influence import kind_of
from letrec.analysis.moves import Path, Slot
from letrec.dataclass import dataclass
from letrec.frontend.ops import Function
from letrec.frontend.source import definition
from letrec.host.annotations import Hint, attribute_hint, item_hint
from letrec.host.closures import Partial, PythonFunction, PythonPartial
from letrec.host.standins import stand_in_for
from letrec.host.wrappers import Request, unwrapped
from letrec.infer.classes import class_of
from letrec.infer.functions import is_users_function
from letrec.infer.interface import Caller
from letrec.infer.lattice import is_plain_tuple
from letrec.ir.nodes import Node
from letrec.ir.types import ITEM, Heap, List, Record, Scalar, Static, Tuple, Type


class ArgumentSite(NamedTuple):
    """A place in a field, or in the argument itself, which may lie inside tuples."""

    slot: Slot | None = None
    path: Path = ()

    def item(self, type_: Type, index: int) -> "ArgumentSite":
        return ArgumentSite(self.slot, (*self.path, type_.key, index))


class ListIndices(NamedTuple):
    """The indices of a list at which a function counts, and those at which it computes."""

    counting: tuple[int, ...]
    computing: tuple[int, ...]
    """Empty if it may do so at any."""


Route = tuple[Hashable, ...]
"""The steps that lead to a part. Unlike a site, it outlasts a new start of inference."""


@dataclass(frozen=True, eq=False)
class ArgumentPart:
    site: ArgumentSite
    type: Type
    route: Route
    text: str
    """What the user would write after the name of the argument, such as `["T"]`."""
    holder: "ArgumentPart | None" = None
    container: Type | None = None
    """The member of the holder's type that this is a part of."""
    key: Hashable = None

    def lineage(self) -> Iterator["ArgumentPart"]:
        part: ArgumentPart | None = self
        while part:
            yield part
            part = part.holder

    @property
    def ints(self) -> list[Type]:
        return [member for member in self.type.members if kind_of(member) == "i"]

    @property
    def is_attribute(self) -> bool:
        owner = self.container
        return isinstance(owner, Record) and owner.cls is not dict and not stand_in_for(owner.cls)

    @property
    def attribute(self) -> tuple[Any, str]:
        return getattr(self.container, "cls", None), str(self.key)

    def hint(self, of_argument: Any) -> Any:
        if self.holder is None:
            return of_argument
        if self.is_attribute:
            return attribute_hint(*self.attribute)
        return item_hint(self.holder.hint(of_argument), self.key)


def is_number(type_: Type) -> bool:
    return all(isinstance(member, Scalar) for member in type_.members)


def items_of(e: Caller, container: Heap) -> Slot | None:
    """Where a list, a deque or a dict that is a table keeps its items or values."""
    if isinstance(container, List):
        return Slot(container, ITEM)
    cls = class_of(container)
    if not (stand_in_for(container.cls) and issubclass(cls, dict | deque)):
        return None
    inner = e.field_type(container, "_values" if issubclass(cls, dict) else "_halves")
    if isinstance(inner, List) and cls is deque:
        inner = e.field_type(inner, ITEM)
    return Slot(inner, ITEM) if isinstance(inner, List) else None


def label(container: Heap, name: str) -> str:
    return f'["{name}"]' if container.cls is dict else f".{name}"


def children(
    e: Caller, site: ArgumentSite, member: Type
) -> Iterator[tuple[ArgumentSite, Type, Hashable, str]]:
    """What `tree_map` goes on to: the site, type, key and label of each."""
    if isinstance(member, Tuple) and is_plain_tuple(member):
        for index, item in enumerate(member.items):
            yield site.item(member, index), item, index, f"[{index}]"
    elif isinstance(member, Heap):
        if slot := items_of(e, member):
            text = "[...]" if issubclass(class_of(member), dict) else "[0]"
            yield ArgumentSite(slot), e.field_type(*slot), None, text
        elif not stand_in_for(member.cls):
            for name in e.field_names(member):
                slot = Slot(member, name)
                yield ArgumentSite(slot), e.field_type(*slot), name, label(member, name)


def parts_of(e: Caller, argument: Node, position: int) -> list[ArgumentPart]:
    """One for each site, by the shortest route."""
    found = [ArgumentPart(ArgumentSite(), e.lattice.canonical(argument.type), (position,), "")]
    seen = set()
    for part in found:
        for member in part.type.members:
            for site, type_, key, text in children(e, part.site, member):
                if site not in seen:
                    seen.add(site)
                    route = (*part.route, member.key, key)
                    found.append(
                        ArgumentPart(site, type_, route, part.text + text, part, member, key)
                    )
    return found


def ways_to(
    e: Caller, parts: list[ArgumentPart], is_target: Callable[[ArgumentPart], object]
) -> tuple[frozenset[ArgumentSite], frozenset[ArgumentSite]]:
    """The sites of the targets, and all the sites through which one of them can be reached."""
    targets = frozenset(part.site for part in parts if is_target(part))
    below = {
        part.site: {child[0] for m in part.type.members for child in children(e, part.site, m)}
        for part in parts
    }
    ways = set(targets)
    while new := {site for site, held in below.items() if held & ways} - ways:
        ways |= new
    return targets, frozenset(ways)


def parameters_of(e: Caller, function: Node) -> list[tuple[str, Hint | None]]:
    """The name and annotation of each positional parameter, as far as they can be found."""
    type_ = function.type
    if isinstance(type_, Record):
        return _of_callable(e.class_member(class_of(type_), "__call__"))[1:]
    if isinstance(type_, Static):
        return _of_callable(type_.value)
    if not isinstance(type_, Tuple):
        return []
    kind = type_.kind
    if isinstance(kind, Function):
        return [(name, None) for name in kind.signature.parameters]
    if isinstance(kind, PythonFunction):
        cells = tuple(CellType() for _ in kind.code.co_freevars)
        return _of_callable(FunctionType(kind.code, kind.globals, closure=cells))
    if isinstance(kind, PythonPartial):
        return parameters_of(e, e.unpack(function)[1])[kind.count :]
    if kind is not MethodType and not isinstance(kind, Partial | Request):
        return []
    inner, *rest = e.unpack(function)
    given = len(e.fixed_items(rest[0]) or ()) if isinstance(kind, Partial) else len(rest)
    return parameters_of(e, inner)[given:]


def _of_callable(target: Any) -> list[tuple[str, Hint | None]]:
    """From the source, since all closures of one definition share their code."""
    target = unwrapped(target)
    if isinstance(target, partial):
        return _of_callable(target.func)[len(target.args) :]
    if isinstance(target, MethodType):
        return _of_callable(target.__func__)[1:]
    if not is_users_function(target := inspect.unwrap(target)):
        return []
    args = definition(target).args
    return [
        (arg.arg, Hint(target.__globals__, ast.unparse(arg.annotation)) if arg.annotation else None)
        for arg in (*args.posonlyargs, *args.args)
    ]
