"""Loading a module, and calling its functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib.resources import files
from os import PathLike, fspath
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

from letrec import ir
from letrec.api import jit
from letrec.errors import CompileError, Position
from letrec.frontend import ops
from letrec.host.wrappers import Lowered
from letrec.infer.interface import Caller
from letrec.interpreter import eval_function
from letrec.relay import syntax as s
from letrec.relay.arguments import admit, from_json, write_admission
from letrec.relay.checker import check
from letrec.relay.declarations import Declarations, at
from letrec.relay.inference import prepare
from letrec.relay.lowering import CheckedModule, lower
from letrec.relay.metadata import Metadata
from letrec.relay.parser import Item, parse
from letrec.relay.source import SourceFile
from letrec.relay.types import Compound, Scheme, Type, resolved
from letrec.relay.values import DataValue, value_class
from letrec.relay.walking import finish

T = TypeVar("T")

Entries = Mapping[str, Sequence[Any]]


def load(
    path: str | PathLike[str], *, prelude: bool = False, metadata: Entries | None = None
) -> Module:
    """Read and check a file of Relay text. See `loads`."""
    try:
        text = Path(path).read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CompileError("the file is not UTF-8 text", Position(fspath(path), line)) from None
    return loads(text, prelude=prelude, metadata=metadata, name=fspath(path))


def loads(
    text: str, *, prelude: bool = False, metadata: Entries | None = None, name: str = "<string>"
) -> Module:
    """Check Relay text, and give its module. Any fault in it is a `CompileError`.

    `prelude` adds the standard lists, options and trees. `metadata` supplies entries by key, such
    as `{"relay.Constant": [weights]}`. `name` is what errors call the text.
    """
    source = SourceFile(text, name)
    items = parse(source)
    if prelude:
        items = _with_prelude(items)
    types = [item for item in items if isinstance(item, s.TypeDefinition)]
    definitions = [item for item in items if isinstance(item, s.Definition)]
    declarations = Declarations(types, Metadata(source, metadata or {}))
    classes = {c: value_class(c) for c in declarations.constructors.values()}
    return Module(CheckedModule(definitions, check(definitions, declarations), classes))


def _with_prelude(items: list[Item]) -> list[Item]:
    """A printed module repeats what it took from the prelude, and then its own copy stands."""
    text = files(__package__).joinpath("prelude.rly").read_text(encoding="utf-8")
    own = {(type(item), item.name) for item in items}
    return [x for x in parse(SourceFile(text, "<prelude>")) if (type(x), x.name) not in own] + items


class Module(Mapping[str, "GlobalFunction"]):
    """A Relay module: its functions by name, without the `@`. Get one from `load` or `loads`."""

    def __init__(self, program: CheckedModule) -> None:
        self._program = program
        self._ir = ir.Module()
        for graph in lower(program).values():
            self._ir.add(graph)
        self._functions = {d.name: GlobalFunction(self, d) for d in program.definitions}

    @property
    def ir(self) -> ir.Module:
        """The functions as untyped IR, for `CallGraph`, `draw` and the rest of the toolkit."""
        return self._ir

    @property
    def constructors(self) -> Mapping[str, type[DataValue]]:
        """The class of each constructor, with which to make arguments and to match results."""
        return MappingProxyType({c.name: cls for c, cls in self._program.classes.items()})

    def __getitem__(self, name: str) -> GlobalFunction:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __repr__(self) -> str:
        return f"<Relay module of {', '.join(f'@{name}' for name in self) or 'no functions'}>"


class GlobalFunction(Lowered):
    """A global function. Calling it compiles it, and `jit` and `grad` accept it."""

    def __init__(self, module: Module, definition: s.Definition) -> None:
        self.__name__ = self.__qualname__ = definition.name
        self.graph = module.ir[definition.name]
        self._module = module
        self._names = [variable.name for variable in definition.function.parameters]
        scheme = module._program.checked.signatures[definition.function]
        with at(definition.place):
            type_ = resolved(scheme.type)
        assert isinstance(type_, Compound)
        self._scheme = Scheme(scheme.parameters, type_)
        self._parameters = dict(zip(self._names, type_.parts, strict=False))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._compiled(*args, **keywords)

    def __repr__(self) -> str:
        return f"<Relay function @{self.__name__}: {self._scheme}>"

    @cached_property
    def _compiled(self) -> Any:
        return jit(self)

    @cached_property
    def _interpreted(self) -> Any:
        return eval_function(self._module, self)

    @cached_property
    def _closed(self) -> ops.Function:
        graph = lower(self._module._program)[self.__name__]
        prepare(graph)
        return graph

    def _bind(self, args: Sequence[T], keywords: Mapping[str, T]) -> list[tuple[T, Type, str]]:
        """Each argument, with its type and what messages call it."""
        named = self._names[len(args) :]
        if len(args) > len(self._names):
            raise TypeError(f"@{self.__name__} takes {len(self._names)} arguments, not {len(args)}")
        if extra := [name for name in keywords if name not in named]:
            raise TypeError(f"@{self.__name__} has no parameter %{extra[0]} left to fill")
        if missing := [name for name in named if name not in keywords]:
            raise TypeError(f"@{self.__name__} needs an argument for %{missing[0]}")
        values = [*args, *(keywords[name] for name in named)]
        return [
            (value, type_, f"%{name} of @{self.__name__}")
            for value, (name, type_) in zip(values, self._parameters.items(), strict=True)
        ]

    def _from_json(self, position: int, data: Any) -> Any:
        if position >= len(self._names):
            raise TypeError(f"@{self.__name__} takes {len(self._names)} arguments")
        wanted = self._parameters[self._names[position]]
        return finish(from_json(data, wanted, self._module.constructors))

    def admit(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        admitted = partial(admit, interpreted=lambda function: function._interpreted)
        return [admitted(*argument) for argument in self._bind(args, keywords)]

    def write_call(self, e: Caller, args: list[ir.Node], keywords: dict[str, ir.Node]) -> ir.Node:
        try:
            arguments = self._bind(args, keywords)
        except TypeError as error:
            e.invalid(TypeError, str(error), certain=True)
        values = [write_admission(e, *argument) for argument in arguments]
        return e.apply(e.pack((), self._closed), values, ())
