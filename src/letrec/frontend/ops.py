"""The operations of untyped IR. Inference replaces every one of them.

Nearly everything is an `APPLY` of some Python object: `a + b` applies `operator.add`, and `x.y`
applies `getattr`. Variables stay in slots, because their types depend on the path taken.
"""

from functools import cached_property
from inspect import Signature
from pathlib import PurePath
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.host.closures import CompiledClosure
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import ANY

RESUME = ".resume"
"""The name of the local function that a generator becomes, as a state machine."""


@dataclass(eq=False)
class Local:
    """A local variable, or a temporary if it has no name.

    `scope` is the function or generator expression that it belongs to. It is `pinned` if a
    generator expression uses it from outside, and so may read it at any time.
    """

    name: str | None
    scope: Graph
    pinned: bool = False
    number: int = 0
    is_single: bool = False
    """Whether it has one assignment, which every read follows."""

    def __repr__(self) -> str:
        return self.name or "_"


class Function(Graph):
    """A Python function. Defaults in `signature` are constants or bindings."""

    def __init__(self, name: str, position: Position, *, in_library: bool) -> None:
        super().__init__(name, position)
        self.in_library = in_library
        self.is_foreign = False
        """Whether it is from the source of Python, NumPy or SciPy."""
        self.is_generator = False
        self.resumes_generator = False
        self.generator_variables: frozenset[str] = frozenset()
        """Those of the generator that it resumes, which it holds as cells."""
        self.outlined = False
        self.signature = Signature()
        self.live: dict[Apply | Graph, int] = {}
        """Bits for the slots that may be read after each structured node, and in each region."""

    @property
    def hidden(self) -> int:
        """How many parameters come before those of its signature, for what it captures."""
        return len(self.parameters) - len(self.signature.parameters)

    @cached_property
    def is_numerical(self) -> bool:
        """Whether it is the library's, and stands for part of NumPy or SciPy."""
        assert self.position
        return self.in_library and not {"numpy", "scipy"}.isdisjoint(
            PurePath(self.position.file).parts[-3:-1]
        )

    @cached_property
    def takes_only_positions(self) -> bool:
        """Whether a call with one positional argument for each parameter needs no binding."""
        return all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in self.signature.parameters.values())

    @property
    def attributes(self) -> tuple[str, ...]:
        return ("environment",) if self.hidden else ()

    @cached_property
    def python_class(self) -> type[CompiledClosure]:
        return type(self.name, (CompiledClosure,), {"graph": self})


@dataclass(frozen=True)
class Intrinsic:
    """A function that exists only in compiled code, where an inference rule gives its meaning."""

    name: str

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.name} can only be called from compiled code")

    def __repr__(self) -> str:
        return self.name


def _op(name: str, *, terminates: bool = False) -> Primitive:
    return Primitive(name, lambda node: ANY, effect=~Effect.NONE, terminates=terminates)


GET = _op("get")
"""`get[slot]` raises if the variable is unbound."""
PEEK = _op("peek")
"""`peek[slot]` gives the unbound value instead."""
SET = _op("set")
NEW_CELL = _op("cell.new")
GET_CELL = _op("cell.get")
SET_CELL = _op("cell.set")
GET_EXTERNAL = _op("external.get")
"""`external.get[(binding, name)]`."""
SET_EXTERNAL = _op("external.set")
APPLY = _op("apply")
"""`apply[labels](function, *args)`. A label is None, a keyword, `*` or `**`."""
FOR = _op("for")
"""`for(iterable) {body}`. The body takes the item, and exits this node to ask for the next."""
GENERATOR = _op("generator")
"""`generator[one_for_each](iterable) {body}`: a generator expression.

With `one_for_each` it has one `for` and no `if`, and so gives as many items as the iterable.
"""
YIELD = _op("yield")
TRY = _op("try")
"""`try(needed) {body} {handler}`. The handler takes the exception, if it is `needed` at all."""
UNSUPPORTED = _op("unsupported")
"""`unsupported[(message, hint)]` is an error only if inference reaches it."""

BUILD_TUPLE = Intrinsic("tuple display")
BUILD_LIST = Intrinsic("list display")
LIST_LITERAL = Intrinsic("list literal")
"""A list display that nothing else can refer to, so it need not be allocated to be read."""
ROWS = Intrinsic("rows")
"""`(items, width)`: a list cut into lists of so many items."""
NAMED_ENTRIES = Intrinsic("dict entries")
"""`(name, value, name, value, ...)`: what `ADD_ENTRY` would make of them, in linear time."""
ADD_ENTRY = Intrinsic("dict entry")
"""`(entries, key, value)`: the entries of a dict being built, starting from `()`, and one more."""
BUILD_DICT = Intrinsic("dict display")
FORMAT = Intrinsic("f-string")
"""`(template, *values)`: the text, not formatted until something other than `raise` needs it."""
ADD_PIECE = Intrinsic("+=")
"""`(text, pieces, piece)`: `text += piece`, but a string may wait in the list of `pieces`."""
JOIN_PIECES = Intrinsic("+=")
"""`(text, pieces)`: the text with those that have waited."""
SET_SHAPE = Intrinsic("shape")
"""`(target, shape)`: what a variable holds after `target.shape = shape`."""
SNAPSHOT = Intrinsic("snapshot")
"""`(value)`: a copy that shares no object or array with it."""
UNPACK = Intrinsic("unpacking")
"""`(value, count, starred)`: a tuple of `count` items, with a list at index `starred` if any."""
OR_DEFAULT = Intrinsic("default")
"""`(argument, default)`."""
CONTAINS = Intrinsic("in")
"""`(item, container)`."""
AS_EXCEPTION = Intrinsic("raise")
"""`(value, *cause)`: the exception that `raise` sends on its way."""
CATCHES = Intrinsic("except")
"""`(exception, classes)`."""
CAUGHT = Intrinsic("as")
"""`(exception)`: what a handler sees of it."""
IS_WATCHFUL = Intrinsic("with")
"""`(manager)`: whether it has to be told of exceptions."""
IMPORT = Intrinsic("import")
"""`(module, package, *names)`: the module, with these of its submodules loaded."""
START = Intrinsic("generator expression")
"""`(iterable)`: what to iterate later, once its `__iter__` has had its effects."""
ATTRIBUTES = Intrinsic("vars")
"""`(object)`: a new dict of its attributes."""
SET_ATTRIBUTES = Intrinsic("vars")
"""`(object, ...)`: takes the arguments of `dict.update`."""
WITHOUT_KEYS = Intrinsic("mapping pattern")
"""`(dict, *keys)`: a new dict with its other entries."""
MATCH_ARGUMENT = Intrinsic("class pattern")
"""`(subject, cls, index)`: what the positional sub-pattern at `index` is matched against."""

# What a generator is made of once it is a state machine.
EXHAUSTED = type("exhausted", (), {})
"""What a step of an iterator gives in place of an item when there are no more."""
RELAY = Intrinsic("yield from")
"""`(cursor, sent, thrown)`: the step of an iterator to which a generator passes these on."""
RESULT = Intrinsic("result")
"""`(cursor)`: what its generator returned in the latest step."""
PRESENT = Intrinsic("item")
"""`(step)`: what a step gave, known not to be `EXHAUSTED`."""
CURSOR = Intrinsic("cursor")
"""`(iterable, is_delegate=None)`: an iterator with a `step` method."""
NEW_ITERATOR = Intrinsic("generator")
"""`(step, result)`: the iterator with these functions. Without `result` it returns None."""
WITH_ATTRIBUTES = Intrinsic("with attributes")
"""`(function)`: a local function as an object, to which attributes can be assigned."""
IS_ONE_OF = Intrinsic("is one of")
"""`(value, *statics)`."""
IS_GENERATOR = Intrinsic("is generator")
"""`(value)`: whether it is a generator that inference can still inline."""
