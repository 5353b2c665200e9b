"""What a derivative does to its arguments on entry: check them, give them shadows, copy them.

A part that occurs twice in a differentiated argument is walked twice, which gives each occurrence
a derivative of its own, unless it is a link. The other arguments keep their sharing and cycles.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial

from letrec.analysis import TypeProperties
from letrec.analysis.moves import Location
from letrec.autodiff.activity import Activity, has_derivative
from letrec.autodiff.arguments.copies import Copy, require_layout
from letrec.autodiff.arguments.links import Linker, NewShadow
from letrec.autodiff.walks.places import Places, recursive_types
from letrec.autodiff.walks.traversals import OnceWalk, Walk
from letrec.autodiff.walks.unfolding import require_trees
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Heap, List, Scalar, Type
from letrec.primitives.derivative import CLAIM, EXCLUSIVE, NEW_CLAIMS
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.idioms import copy_array, zeros_like

_SHARED = Failure(
    ValueError,
    "cannot differentiate: the function may write to an array or object that its arguments (or "
    "the variables that it captures) reach in two ways, or that overlaps another; pass a copy",
)


class _Zeros(Walk):
    """The shadow of a differentiated argument, which becomes its gradient."""

    name = "zeros_like"

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        if isinstance(value.type, Scalar):
            return null(value.type)
        if has_derivative(location, value.type):
            return zeros_like(self.builder, value)
        return self.if_present(location, value, lambda: copy_array(self.builder, value))


class _Others(OnceWalk):
    """The shadow of another argument: of its links, and of the parts that active values go into."""

    name = "shadow"
    keeps_rest = False

    def __init__(
        self, builder: Builder, activity: Activity, linker: Linker | None, new: NewShadow
    ) -> None:
        links = activity.links.outer
        super().__init__(
            builder, activity.receivers | activity.fixed.leading_to(lambda at, _: at in links)
        )
        self.activity, self.linker, self._new = activity, linker, new
        self.context |= linker.context if linker else {}

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        own = partial(super().visit_leaf, location, value)
        if not self.linker or location not in self.activity.links.outer:
            return own()
        is_needed = location in self.activity.receivers
        return self.linker.follow(
            self.context, value, own if is_needed else partial(null, value.type)
        )

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        def shadow() -> Node:
            require_layout(self.builder, self.activity, location, value)
            return self._new(self.builder, value)

        return self.if_present(location, value, shadow)


class _Claim(OnceWalk):
    """Notes the memory of each contested part. `written` says which are."""

    name = "claim"
    rebuilds = False

    def __init__(
        self,
        builder: Builder,
        places: Places,
        written: Mapping[Location, bool],
        links: Container[Location],
        claims: Node,
    ) -> None:
        super().__init__(builder, places.leading_to(lambda at, _: at in written, links))
        self.written = written
        self.context["claims"] = claims

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        self.builder.emit(CLAIM, self.context["claims"], value, attr=self.written[location])
        return value


class _ClaimOnce(_Claim):
    """For an argument that is not differentiated, where an object met twice is still one."""

    def first_visit(self, heap: Heap, value: Node, *peers: Node) -> Node:
        marks = [self.written[at] for at in self.written if self.wanted.get(at) is heap]
        if marks:
            self.builder.emit(CLAIM, self.context["claims"], value, attr=any(marks))
        return super().first_visit(heap, value)


class _ClaimEach(_Claim):
    """For a differentiated argument, where each occurrence of a part would get its own copy."""

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        if location in self.written and isinstance(value.type, Heap):
            self.visit(location, value)
        return super().visit_leaf(location, value)

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        return self.first_visit(heap, value)


def _contested(activity: Activity, copied: Mapping[Location, Type]) -> dict[Location, bool]:
    """The parts that must not be one with a written part, and whether each is written itself.

    Writes to an object are known by its type, so its sharing matters only if each occurrence has a
    copy of its own, or a shadow that the writes change.
    """
    places = activity.varied.leaves | activity.fixed.leaves
    written = {leaf for location, leaf in places.items() if location in activity.written}
    mirrored = {slot.owner for slot in activity.flow.assigned if activity.is_active(slot)}
    apart = mirrored.intersection(activity.varied.objects.values()).union(copied.values())
    separated = written & apart
    writes_array = any(isinstance(leaf, Array) for leaf in written)
    return {
        location: location in activity.written
        for location, leaf in places.items()
        if (writes_array if isinstance(leaf, Array) else leaf in separated)
    }


def _gradient_parts(activity: Activity, varied: Sequence[Node]) -> dict[Location, Type]:
    """What a gradient has of its own: floats, arrays and lists, but for trees without floats."""
    holds_floats = TypeProperties().differentiable
    shared = {h for h in recursive_types(activity.varied.objects.values()) if not holds_floats(h)}

    def is_own(location: Location, leaf: Type) -> bool:
        is_list = isinstance(leaf, List) and leaf.cls is list and leaf not in shared
        return is_list or isinstance(leaf, Scalar | Array)

    places = Places(varied, lambda slot: slot.owner not in shared)
    return places.leading_to(is_own, activity.links.inner)


class Arguments:
    """The arguments of one derivative. Making this writes the checks."""

    def __init__(
        self, builder: Builder, activity: Activity, indices: Sequence[int], args: Sequence[Node]
    ) -> None:
        self.builder = builder
        self.activity = activity
        pairs = list(zip(activity.function.parameters, args, strict=True))
        self._all: dict[Node, Node] = dict(pairs)
        self._varied: dict[Node, Node] = dict(pairs[index] for index in indices)
        self._copy = Copy(builder, activity)
        self._zeros = _Zeros(builder, _gradient_parts(activity, list(self._varied)))
        contested, links = _contested(activity, self._copy.wanted), activity.links
        unfolded = {*self._copy.wanted, *self._zeros.wanted, *contested}
        require_trees(builder, self._varied, lambda at, _: at in unfolded, links=links.inner)
        self._linker = Linker(builder, links, activity.varied, self._varied) if links else None
        self.require_unlinked(self._copy.overwritten.values())
        if contested:
            self._require_separate(contested)

    def require_unlinked(self, copied: Iterable[Type]) -> None:
        """A link to a part of one of these types would go on leading to the original."""
        activity, types = self.activity, set(copied)
        for places, links in (
            (activity.varied, activity.links.inner),
            (activity.fixed, activity.links.outer),
        ):
            if self._linker and (chosen := {at: t for at, t in links.items() if t in types}):
                self._linker.refuse(places, chosen, self._all)

    def _require_separate(self, contested: Mapping[Location, bool]) -> None:
        builder, activity, claims = self.builder, self.activity, self.builder.emit(NEW_CLAIMS)
        links = activity.links.inner | activity.links.outer
        objects = {at for at, leaf in links.items() if isinstance(leaf, Heap)}
        each = _ClaimEach(builder, activity.varied, contested, objects, claims)
        once = _ClaimOnce(builder, activity.fixed, contested, objects, claims)
        for parameter, value in self._all.items():
            (each if parameter in self._varied else once).run(parameter, value)
        builder.emit(CHECK, builder.emit(EXCLUSIVE, claims), attr=_SHARED)

    def primals(self) -> list[Node]:
        """The values to run the function on. `finish` must follow the run."""
        self._copy.layouts.run_all(self._varied)
        return [
            self._copy.run(parameter, value) if parameter in self._varied else value
            for parameter, value in self._all.items()
        ]

    def finish(self) -> None:
        self._copy.carry_back(self._all.values())

    def zeros(self) -> list[Node]:
        """For each differentiated argument, the shadow that becomes its gradient."""
        return self._zeros.run_all(self._varied)

    def shadows(self, varied: Sequence[Node], new: NewShadow = zeros_like) -> list[Node]:
        """The shadow of every argument, given those of the differentiated ones."""
        varied = self._linker.join(varied, new) if self._linker else varied
        given = dict(zip(self._varied, varied, strict=True))
        others = _Others(self.builder, self.activity, self._linker, new)
        return [given.get(p) or others.run(p, value) for p, value in self._all.items()]
