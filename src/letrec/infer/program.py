"""What inference knows about a whole program: its specializations, heap types and outside names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import field
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from letrec.dataclass import dataclass
from letrec.errors import CompileError, Position
from letrec.frontend.functions import is_library, lower, lower_closure
from letrec.frontend.ops import Function
from letrec.host.bindings import Binding
from letrec.host.closures import PythonFunction
from letrec.host.progress import working_on
from letrec.host.reflection import spelling
from letrec.infer.inputs import Inputs, Revised
from letrec.infer.kinds import RAISED
from letrec.infer.lattice import Lattice, Transfer, tuple_depth
from letrec.infer.length import LineCount
from letrec.infer.parsed import parsed
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import NEVER, Heap, Record, Type, parts

if TYPE_CHECKING:
    from letrec.infer.expansions import Expansion

T = TypeVar("T", FunctionType, PythonFunction)

MAX_SPECIALIZATIONS = 200
MAX_TYPE_DEPTH = 12
_MAX_NESTED_DERIVATIVES = 16
MAX_ORDER = 32
"""Only a derivative that takes itself, which is refused later, gets as far as this."""
MAX_GROWTH = 1_000
"""Values that the arguments of a function may gain on the way down its recursion."""
MAX_STEPS = 500_000
"""Untyped nodes that one compilation may visit, and `_STEPS_PER_NODE` for each of the user's."""
_STEPS_PER_NODE = 30
MAX_MULTIPLIED_STEPS = 50_000
"""Those of them in code that is written for unusually many combinations of types."""
USUAL_COMBINATIONS = 64
_USUAL_SPECIALIZATIONS = 32
_MAX_FLAG_VALUES = 8
_MANY_STEPS = 20_000
_AGAINST_GROWTH = "pass what grows in a list or a dataclass, whose type does not depend on its size"


class Path:
    """A place in the program together with the calls that led to it. Equal paths are one object."""

    __slots__ = ("_children",)

    def __init__(self) -> None:
        self._children: dict[Hashable, Path] = {}

    def __truediv__(self, step: Hashable) -> Path:
        child = self._children.get(step)
        if child is None:
            child = self._children[step] = Path()
        return child


class Specializable(Protocol):
    """What a specialization is made from: a `Function`, or a wrapper that inference writes."""

    @property
    def name(self) -> str: ...

    def __hash__(self) -> int: ...


def flag_of(body: Specializable, index: int) -> Hashable:
    """The name of a parameter among the `Choices`."""
    return getattr(body, "position", None), body.name, index


@dataclass(frozen=True)
class Literal:
    """An argument's value, where the callee needs to know it. `text` keeps 1 apart from 1.0."""

    value: Any = field(compare=False)
    text: str

    @classmethod
    def of(cls, value: Any) -> Literal:
        return cls(value, spelling(value))


@dataclass(frozen=True)
class Problem:
    """Why a path cannot go on. It is `forgivable` if only some members of a union have it."""

    message: str
    position: Position | None
    hint: str | None
    forgivable: bool
    may_need_identity: bool = False


@dataclass(frozen=True)
class Gate:
    """A call from the user's code into the source of Python, NumPy or SciPy.

    The user cannot mend what goes wrong in there, so it is reported for the call.
    """

    target: FunctionType
    position: Position | None


@dataclass(eq=False)
class Specialization:
    """A function at one tuple of argument types.

    If it is `catching`, it is called under a `try`, and returns its exceptions as values.
    """

    body: Specializable
    types: tuple[Type, ...]
    literals: tuple[Literal | None, ...]
    catching: bool
    path: Path
    caller: Specialization | None
    called_at: Position | None
    bodies: int
    """A bit for each body in its `lineage`, which spares a deep chain of calls the walk."""
    graph: Graph = field(default_factory=Graph)
    loops: dict[Path, dict[Any, Type]] = field(default_factory=dict)
    """The types of the variables that go round each loop, kept from one elaboration to the next."""
    assumptions: list[Callable[[], bool]] = field(default_factory=list)
    """What the graph was written on. When one no longer holds, it is written again."""
    callees: dict[Specialization, None] = field(default_factory=dict)
    dead_ends: list[Problem | Specialization] = field(default_factory=list)
    """Its problems, and its callees that never return, in the order of writing."""
    raises: bool = False
    """Whether a `raise` of the user's may end the call."""
    mistakes: set[Position | None] = field(default_factory=set)
    """Where an operation may fail for its types, whether or not a handler sees that."""
    reviews: list[Callable[[], None]] = field(default_factory=list)
    """What to ask of the typed program. An answer may raise `Revised`."""
    gate: Gate | None = None
    is_one_of_many: bool = False
    awaits_interrupts: bool = False
    multiplied_steps: int = 0
    """Those of its latest elaboration that were under splits into unusually many cases."""
    order: float = 0
    """The most derivatives that are taken of it. Each uses up a level of the user's own rules, so
    this says how far to write them: a rule may call for ever new rules. A half is a transposition.
    """

    @property
    def never_returns(self) -> bool:
        result = self.graph.result_type
        return result is NEVER or getattr(result, "kind", None) is RAISED

    def call_at(self, order: float) -> None:
        """Take note of a caller of this order."""
        todo = [(self, order)]
        while todo:
            callee, order = todo.pop()
            order = min(getattr(callee.body, "inner_order", float)(order), MAX_ORDER)
            if order > callee.order:
                callee.order = order
                todo += [(inner, order) for inner in callee.callees]

    def lineage(self) -> list[Specialization]:
        """This specialization and those whose calls first asked for it, innermost first."""
        chain = [self]
        while chain[-1].caller:
            chain.append(chain[-1].caller)
        return chain

    def error(self, problem: Problem) -> CompileError:
        callers = [
            f"in `{s.body.name}`({', '.join(map(repr, s.types[s.body.hidden :]))})"
            + (f", called at {s.called_at}" if s.called_at else "")
            for s in self.lineage()
            if isinstance(s.body, Function) and not s.body.in_library
        ]
        shown = callers if len(callers) <= 8 else [*callers[:4], "...", *callers[-3:]]
        return CompileError(problem.message, problem.position, problem.hint, tuple(shown))


@dataclass
class Choices:
    """Where the fast representation has turned out not to do. This outlasts a new start."""

    resumable: set[Hashable] = field(default_factory=set)
    """Generators that must be state machines: by position, and in the library by caller too."""
    open_dicts: set[tuple[str, ...]] = field(default_factory=set)
    """Dicts with these keys gain or lose some, and so are tables rather than records."""
    verdicts: dict[Hashable, Any] = field(default_factory=dict)
    """What each derivative makes of its arguments, where that turns on how they are used."""
    flags: set[Hashable] = field(default_factory=set)
    """Parameters and outside names that guard a stop, and are compiled in where they are known."""
    given_up: dict[FunctionType, str] = field(default_factory=dict)
    """Functions behind a `Gate` whose source does not compile, each with the reason."""
    constant_fields: dict[tuple[Any, str], bool] = field(default_factory=dict)
    """By class and name, those whose values are part of their types, and whether they must be."""
    endless_types: CompileError | None = None
    """Set if the types do not settle. It is then a stop in each `except` clause of the user's."""
    has_handlers: bool = False
    has_unknown_names: bool = False
    names_give_no_objects: bool = False
    """Set if the types do not settle. A `getattr` by an unknown name then stops at a heap type."""
    closures_by_value: bool = True
    folds_data: bool = True
    """Whether a global that is None or a member of an enum is compiled in."""
    steps: int = 0
    has_fallback: bool = False
    """Whether there is a result already, with closures by value, which this start may better."""
    falls_back: bool = False
    _lowered: dict[Hashable, Function] = field(default_factory=dict)

    def lowered(self, source: T, lower: Callable[[T, frozenset[Position]], Function]) -> Function:
        """A new start keeps these, but for the file of a generator that has become resumable."""
        code = source.__code__ if isinstance(source, FunctionType) else source.code
        places = (place for place in self.resumable if isinstance(place, Position))
        own = frozenset(place for place in places if place.file == code.co_filename)
        if (source, own) not in self._lowered:
            self._lowered[source, own] = lower(source, own)
        return self._lowered[source, own]

    @property
    def needed_fields(self) -> set[tuple[Any, str]]:
        return {key for key, is_needed in self.constant_fields.items() if is_needed}

    def know_closures_by_identity(self) -> None:
        if self.closures_by_value:
            self.closures_by_value = False
            raise Revised

    def fall_back(self) -> None:
        if self.has_fallback:
            self.falls_back = True
            raise Revised

    def watch_outside(self, has_closures: bool, has_folded_data: bool) -> None:
        """Start again if variables that others may assign during the call were taken by value."""
        if has_closures or has_folded_data:
            self.closures_by_value &= not has_closures
            self.folds_data = False
            raise Revised

    def fold(self, flags: set[Hashable]) -> None:
        if not flags <= self.flags:
            self.flags |= flags
            raise Revised

    def give_up(self, reasons: dict[FunctionType, str]) -> None:
        if reasons.keys() - self.given_up.keys():
            self.given_up |= reasons
            raise Revised

    def fix_fields(self, fields: set[tuple[Any, str]], is_needed: bool) -> None:
        if new := {key for key in fields if self.constant_fields.get(key, -1) < is_needed}:
            self.constant_fields |= dict.fromkeys(new, is_needed)
            raise Revised

    def stop_at_unknown_names(self) -> None:
        """Such a name is mostly one of a few, and the other attributes only bring in types."""
        if self.has_unknown_names and not self.names_give_no_objects:
            self.names_give_no_objects, self.steps = True, 0
            raise Revised

    def stop_at_handlers(self, error: CompileError) -> None:
        """Handlers seldom run, so the types that only they bring in are the first to go."""
        if self.has_handlers and not self.endless_types:
            self.endless_types = error
            raise Revised

    def open(self, key_sets: Iterable[tuple[str, ...]]) -> None:
        """Start again with these dicts as tables, unless they already are."""
        if new := set(key_sets) - self.open_dicts:
            self.open_dicts |= new
            raise Revised


def within_derivative(body: Specializable, caller: Specialization | None) -> list[Specialization]:
    """The callers as far as the nearest derivative: to nest a few of those is no recursion."""
    lineage = caller.lineage() if caller else []
    bodies = [body, *(s.body for s in lineage)]
    starts = [index for index, each in enumerate(bodies) if hasattr(each, "starts_derivative")]
    return lineage[: starts[0]] if 0 < len(starts) <= _MAX_NESTED_DERIVATIVES else lineage


class Program:
    """The state that all elaborations of one compilation share. All of it only ever grows."""

    def __init__(self, inputs: Inputs, choices: Choices) -> None:
        self.inputs = inputs
        self.choices = choices
        self.lattice = Lattice(self._refuse_ranks)
        self.gate: Gate | None = None
        """That of the specialization which is being written."""
        self.adopt = Transfer(inputs.lattice, self.lattice)
        self.globals = Record(dict)
        """The outside data that the program reads: a hidden first argument of every function."""
        self.externals: dict[Binding, str] = {}
        self.guards: dict[Binding, Any] = {}
        """Outside names whose values were compiled in."""
        self.assumed: dict[Binding, None] = {}
        """Names of NumPy's and Python's own, which are taken not to change within a process."""
        self.unrepeatable: str | None = None
        """Something that compiling did whose outcome no binding tells, so it cannot be cached."""
        self.assigned: set[Binding] = set()
        self.has_folded_data = False
        self.users_loops: dict[Apply, bool] = {}
        """The loops that run the user's code, and whether each is under a handler."""
        self.consulted: set[tuple[Heap, str]] = set()
        """The fields whose types any code has depended on."""
        self.users_tests: set[Node] = set()
        self.wanted: set[Hashable] = set()
        """Bindings, and pairs of function and parameter index, whose values must be literals."""
        self.wanted_fields: set[tuple[Any, str]] = set()
        self.compared_fields: set[tuple[Any, str]] = set()
        """Those that hold a string which the program compares with constants, such as a mode."""
        self.expansions: dict[Hashable, Expansion] = {}
        self.inferred_steps = 0
        self._flag_values: dict[Hashable, set[str]] = {}
        self.made_classes: dict[Hashable, type] = {}
        self.heaps: dict[Hashable, Heap] = {}
        self.called: set[Hashable] = set()
        """Library functions whose use anywhere bears on other code."""
        self.copied: dict[Type, int] = {}
        """A number for each type that `deepcopy` has met."""
        self.class_unions: dict[Any, Any] = {}
        self.last_steps: dict[Callable[[Program, Graph], None], None] = {}
        """What is still to be done to the entry, once the whole program is typed."""
        self._functions: dict[FunctionType | PythonFunction, Function] = {}
        self._sources: dict[Hashable, FunctionType | PythonFunction] = {}
        self._specializations: dict[Hashable, Specialization] = {}
        self._lines = LineCount()
        self._counts = Counter[Hashable]()
        self._numbers: dict[Specializable, int] = {}
        self._keyed: set[Heap] = set()
        self._keyed_at = 0
        self._steps_of_many = self._users_nodes = 0

    def refuse(self, error: CompileError) -> NoReturn:
        """Inference cannot go on. It starts again instead if a choice is left that may help."""
        self._avoid(error)
        raise error

    def _avoid(self, error: CompileError, is_endless: bool = False) -> None:
        if self.gate:
            self.choices.give_up({self.gate.target: error.message})
        self.choices.fall_back()
        if is_endless:
            self.choices.stop_at_unknown_names()
        if self.inputs.has_closures:
            self.choices.know_closures_by_identity()

    def _refuse_ranks(self, error: CompileError) -> None:
        self._avoid(error, is_endless=True)
        self.choices.stop_at_handlers(error)

    def _refuse_steps(self, message: str, hint: str) -> NoReturn:
        """Most new starts would only reach the limit again."""
        self.choices.fall_back()
        self.choices.stop_at_unknown_names()
        raise CompileError(message, hint=hint)

    def count_steps(
        self, specialization: Specialization, is_multiplied: bool, count: int, inferred: int
    ) -> None:
        """A short program may need many steps, but not many of the kinds that multiply.

        Code that is copied takes a step for each node, and stands for those that `inferred` it.
        """
        self.choices.steps += count
        self.inferred_steps += inferred
        if self.inferred_steps - inferred < _MANY_STEPS <= self.inferred_steps:
            # Much of a large program tends to be for modes that it never sets.
            outside = {heap.cls for heap in self.adopt.copies}
            self.choices.fix_fields({f for f in self.compared_fields if f[0] not in outside}, False)
        self._steps_of_many += count * specialization.is_one_of_many
        specialization.multiplied_steps += count * is_multiplied
        if max(self._steps_of_many, specialization.multiplied_steps) > MAX_MULTIPLIED_STEPS:
            self._refuse_steps(
                "this code would be compiled for too many combinations of types",
                "give its operands fewer types, for example with `np.asarray(x, float)`",
            )
        if self.choices.steps % 4096 < count:
            working_on(f"the types in `{specialization.body.name}`")
        if self.choices.steps > (limit := MAX_STEPS + _STEPS_PER_NODE * self._users_nodes):
            self._refuse_steps(
                f"this program is too large to compile: inference has taken {limit:,} steps",
                "compile it in parts, and use lists in place of long tuples",
            )

    def folds_text(self, body: Specializable, index: int, text: str) -> bool:
        """Whether a function gets a specialization for this value of a parameter."""
        if (flag := flag_of(body, index)) not in self.choices.flags:
            return False
        if len(values := self._flag_values.setdefault(flag, set())) < _MAX_FLAG_VALUES:
            values.add(text)
        return text in values

    def function(self, function: FunctionType, called_at: Position | None = None) -> Function:
        if is_library(function):
            plain = lower(function)
            if plain.position and (plain.position, called_at) in self.choices.resumable:
                return lower(function, frozenset({plain.position}))
            return plain
        if function not in self._functions:
            # Reloaders give a function new code and keep the object.
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                if value := getattr(function, name):
                    self.guards[Binding(function, name)] = value
            self._lines.add(function)
            self._add(function, self.choices.lowered(function, parsed))
        return self._functions[function]

    def closure(self, definition: PythonFunction) -> Function:
        if definition not in self._functions:
            self._lines.add(definition.blank())
            self._add(definition, self.choices.lowered(definition, lower_closure))
        return self._functions[definition]

    def _add(self, source: FunctionType | PythonFunction, lowered: Function) -> None:
        self._functions[source], self._sources[lowered] = lowered, source
        self._users_nodes += sum(1 for _ in lowered.walk())

    def is_closure(self, body: Specializable) -> bool:
        """Whether it is the code of functions that are typed by what they capture."""
        return type(self._sources.get(body)) is PythonFunction

    def external(self, binding: Binding, name: str) -> str:
        """The field of `globals` that carries a binding's value."""
        if binding not in self.externals:
            type_, taken = self.inputs.external(binding), name in self.globals.fields
            self.externals[binding] = name = f"{name}#{len(self.externals)}" if taken else name
            self.globals.fields[name] = self.adopt(type_)
        return self.externals[binding]

    def _key(self, body: Specializable, types: Sequence[Type], *rest: Hashable) -> Hashable:
        return (body, tuple(map(self.lattice.canonical, types)), *rest)

    def _keep(self, made: Specialization) -> None:
        key = self._key(made.body, made.types, made.literals, made.catching)
        if self._specializations.setdefault(key, made) is made:
            self._counts[made.body] += 1
            held = (part for type_ in made.types for part in parts(type_))
            self._keyed.update(self.lattice.find(part) for part in held if isinstance(part, Heap))

    def _renew_keys(self) -> None:
        """Most of the types that are unified are in no key."""
        absorbed = self.lattice.absorbed[self._keyed_at :]
        self._keyed_at += len(absorbed)
        if not self._keyed.isdisjoint(absorbed):
            earlier = self._specializations.values()
            self._specializations, self._counts, self._keyed = {}, Counter(), set()
            for each in earlier:
                self._keep(each)

    def specialize(
        self,
        body: Specializable,
        types: Sequence[Type],
        literals: tuple[Literal | None, ...],
        catching: bool,
        caller: Specialization | None,
        path: Path,
        position: Position | None,
    ) -> Specialization:
        """The specialization to call. Its parameters may be wider than `types`."""
        self._renew_keys()
        bit = 1 << self._numbers.setdefault(body, len(self._numbers))
        bodies = caller.bodies if caller else 0
        enclosing = (
            [s for s in caller.lineage() if s.body == body] if caller and bodies & bit else []
        )
        for outer in reversed(enclosing):
            if (outer.literals, outer.catching) == (literals, catching) and all(
                map(self.lattice.covers, outer.types, types)
            ):
                return outer
        key = self._key(body, types, literals, catching)
        if key not in self._specializations:
            siblings = self._counts[body]
            if cause := _endless_growth(types, enclosing, siblings):
                message = f"`{body.name}` is called with ever new types or constants: {cause}"
                self.refuse(CompileError(message, position, _AGAINST_GROWTH))
            # All levels of a recursion share one path, and so the objects that they make share
            # types. That is what folds a chain of closures or nodes into a recursive type.
            kin = (
                [s for s in within_derivative(body, caller) if s.body == body] if enclosing else []
            )
            home = kin[-1].path if kin else path
            made = Specialization(
                body, tuple(types), literals, catching, home, caller, position, bodies | bit
            )
            made.graph.name, made.graph.result_type = body.name, NEVER
            is_users = isinstance(body, Function) and not body.in_library
            if not is_users or getattr(body, "is_foreign", False):
                source = self._sources.get(body)
                own = Gate(source, position) if isinstance(source, FunctionType) else None
                made.gate = (caller and caller.gate) or own
            made.is_one_of_many = is_users and siblings >= _USUAL_SPECIALIZATIONS
            self._keep(made)
        return self._specializations[key]


def _endless_growth(
    types: Sequence[Type], enclosing: Sequence[Specialization], siblings: int
) -> str | None:
    if enclosing and _breadth(types) - _breadth(enclosing[-1].types) > MAX_GROWTH:
        return f"its tuples have grown by more than {MAX_GROWTH:,} values"
    if any(tuple_depth(type_) > MAX_TYPE_DEPTH for type_ in types):
        return f"its tuples are nested more than {MAX_TYPE_DEPTH} deep"
    if siblings >= MAX_SPECIALIZATIONS:
        return f"it would need more than {MAX_SPECIALIZATIONS} specializations"
    return None


def _breadth(types: Sequence[Type]) -> int:
    return sum(type_.breadth for type_ in types)
