"""What a derivative does to its arguments on entry: check them, give them shadows, copy them.

A part that occurs twice in a differentiated argument is walked twice, which gives each occurrence
a derivative of its own. The other arguments keep their sharing and their cycles.
"""

from collections.abc import Mapping, Sequence

from letrec.analysis import TypeProperties
from letrec.autodiff.activity import Activity, has_derivative
from letrec.autodiff.flow import Location
from letrec.autodiff.idioms import copy_array, zeros_like
from letrec.autodiff.walks.places import Places, recursive_types
from letrec.autodiff.walks.traversals import OnceWalk, Walk
from letrec.autodiff.walks.unfolding import require_trees
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Heap, List, Scalar, Type
from letrec.primitives.array import CONTIGUOUS
from letrec.primitives.derivative import CLAIM, EXCLUSIVE, NEW_CLAIMS
from letrec.primitives.failure import CHECK, Failure

_SHARED = Failure(
    ValueError,
    "cannot differentiate: the function may write to an array or object that its arguments (or "
    "the variables that it captures) reach in two ways, or that overlaps another; pass a copy",
)
_NOT_CONTIGUOUS = Failure(
    ValueError,
    "cannot differentiate: the function may both write to and reshape an argument that is not "
    "C-contiguous; pass np.ascontiguousarray of it",
)


def _require_layout(builder: Builder, activity: Activity, location: Location, array: Node) -> None:
    """Whether a reshape is a view depends on the strides, which a shadow or copy must match."""
    if location in activity.reshaped:
        builder.emit(CHECK, builder.emit(CONTIGUOUS, array), attr=_NOT_CONTIGUOUS)


class _Zeros(Walk):
    """The shadow of a differentiated argument, which becomes its gradient."""

    name = "zeros_like"

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        if isinstance(value.type, Scalar):
            return null(value.type)
        if has_derivative(location, value.type):
            return zeros_like(self.builder, value)
        return self.if_present(location, value, lambda: copy_array(self.builder, value))


class _Scratch(OnceWalk):
    """The shadow of those parts of another argument into which active values are written."""

    name = "scratch"
    keeps_rest = False

    def __init__(self, builder: Builder, activity: Activity) -> None:
        super().__init__(builder, activity.receivers)
        self.activity = activity

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        def shadow() -> Node:
            _require_layout(self.builder, self.activity, location, value)
            return zeros_like(self.builder, value)

        return self.if_present(location, value, shadow)


class _Copy(Walk):
    """A differentiated argument, with copies of what is written or has the wrong strides."""

    name = "copy"

    def __init__(self, builder: Builder, activity: Activity) -> None:
        def needs_copy(location: Location, leaf: Type) -> bool:
            is_reshaped = location in activity.reshaped and has_derivative(location, leaf)
            return is_reshaped or location in activity.written

        super().__init__(builder, activity.varied.leading_to(needs_copy))
        self.activity = activity

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        builder = self.builder

        def copy() -> Node:
            if location in self.activity.written:
                _require_layout(builder, self.activity, location, value)
                return copy_array(builder, value)
            is_fit = builder.emit(CONTIGUOUS, value)
            return builder.branch(is_fit, lambda: [value], lambda: [copy_array(builder, value)])[0]

        return self.if_present(location, value, copy)


class _Claim(OnceWalk):
    """Notes the memory of each contested part. `written` says which are."""

    name = "claim"
    rebuilds = False

    def __init__(
        self, builder: Builder, places: Places, written: Mapping[Location, bool], claims: Node
    ) -> None:
        super().__init__(builder, places.leading_to(lambda at, _: at in written))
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


def _contested(activity: Activity) -> dict[Location, bool]:
    """The parts that must not be one with a written part, and whether each is written itself.

    Writes to an object are known by its type, so its sharing matters only if it may be copied.
    """
    places = activity.varied.leaves | activity.fixed.leaves
    written = {leaf for location, leaf in places.items() if location in activity.written}
    separated = written.intersection(activity.varied.objects.values())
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

    return Places(varied, lambda slot: slot.owner not in shared).leading_to(is_own)


class Arguments:
    """The arguments of one derivative. Making this writes the checks."""

    def __init__(
        self, builder: Builder, activity: Activity, indices: Sequence[int], args: Sequence[Node]
    ) -> None:
        self.builder = builder
        self.activity = activity
        pairs = list(zip(activity.function.parameters, args, strict=True))
        self._all = dict(pairs)
        self._varied: dict[Node, Node] = dict(pairs[index] for index in indices)
        self._copy = _Copy(builder, activity)
        self._zeros = _Zeros(builder, _gradient_parts(activity, list(self._varied)))
        contested = _contested(activity)
        unfolded = {*self._copy.wanted, *self._zeros.wanted, *contested}
        require_trees(builder, self._varied, lambda location, _: location in unfolded)
        if contested:
            self._require_separate(contested)

    def _require_separate(self, contested: Mapping[Location, bool]) -> None:
        builder, claims = self.builder, self.builder.emit(NEW_CLAIMS)
        each = _ClaimEach(builder, self.activity.varied, contested, claims)
        once = _ClaimOnce(builder, self.activity.fixed, contested, claims)
        for parameter, value in self._all.items():
            (each if parameter in self._varied else once).run(parameter, value)
        builder.emit(CHECK, builder.emit(EXCLUSIVE, claims), attr=_SHARED)

    def primals(self) -> list[Node]:
        """The values to run the function on."""
        return [
            self._copy.run(parameter, value) if parameter in self._varied else value
            for parameter, value in self._all.items()
        ]

    def zeros(self) -> list[Node]:
        """For each differentiated argument, the shadow that becomes its gradient."""
        return [self._zeros.run(parameter, value) for parameter, value in self._varied.items()]

    def shadows(self, varied: Sequence[Node]) -> list[Node]:
        """The shadow of every argument, given those of the differentiated ones."""
        given = dict(zip(self._varied, varied, strict=True))
        scratch = _Scratch(self.builder, self.activity)
        return [given.get(p) or scratch.run(p, value) for p, value in self._all.items()]
