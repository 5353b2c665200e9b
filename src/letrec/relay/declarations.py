"""A module's data types, and the types that annotations name."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from letrec.errors import CompileError
from letrec.relay import syntax as s
from letrec.relay.metadata import Metadata
from letrec.relay.source import QuotedPosition
from letrec.relay.types import (
    MAX_DEPTH,
    Breach,
    Compound,
    Constructor,
    DataType,
    Extent,
    Hole,
    Tensor,
    Type,
    TypeParameter,
    holes_in,
    in_full,
    is_dtype,
    require_small,
)


@contextmanager
def at(place: QuotedPosition) -> Iterator[None]:
    """Blame this place for any rule that the block finds broken."""
    try:
        yield
    except Breach as error:
        raise CompileError(str(error), place) from None


def require_distinct(names: Sequence[str], what: str, place: QuotedPosition) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise CompileError(f"the {what} `{name}` is bound twice", place)
        seen.add(name)


def type_parameters(names: Sequence[str], place: QuotedPosition) -> dict[str, TypeParameter]:
    require_distinct(names, "type parameter", place)
    return {name: TypeParameter(name) for name in names}


class Declarations:
    def __init__(self, definitions: Sequence[s.TypeDefinition], metadata: Metadata) -> None:
        self.metadata = metadata
        self.types: dict[str, DataType] = {}
        self.constructors: dict[str, Constructor] = {}
        for definition in definitions:
            if is_dtype(definition.name) or definition.name in self.types:
                raise CompileError(
                    f"the type `{definition.name}` is defined twice", definition.place
                )
            parameters = type_parameters(definition.parameters, definition.place)
            self.types[definition.name] = DataType(definition.name, tuple(parameters.values()))
        for definition in definitions:
            for variant in definition.variants:
                self._add_constructor(self.types[definition.name], variant)

    def _add_constructor(self, owner: DataType, variant: s.Variant) -> None:
        if variant.name in self.constructors:
            raise CompileError(f"the constructor `{variant.name}` is defined twice", variant.place)
        scope = {parameter.name: parameter for parameter in owner.parameters}
        fields = tuple(self.type(field, scope) for field in variant.fields)
        if any(map(holes_in, fields)):
            raise CompileError("the type of a field cannot be left as `_`", variant.place)
        self.constructors[variant.name] = made = Constructor(variant.name, owner, fields)
        owner.constructors.append(made)

    def type(self, annotation: s.Syntax | None, scope: Mapping[str, TypeParameter]) -> Type:
        """The type that an annotation names. Without one, it is to be inferred."""
        if annotation is None:
            return Hole()
        with at(annotation.place):
            found = self._type(annotation, scope, 0)
            require_small(found)
            return found

    def _type(self, node: Any, scope: Mapping[str, TypeParameter], depth: int) -> Type:
        if isinstance(node, s.TensorType):
            if not is_dtype(in_full(node.dtype)):
                raise CompileError(f"`{node.dtype}` is not a dtype", node.place)
            return Tensor(tuple(map(self._extent, node.shape)), in_full(node.dtype))
        if depth > MAX_DEPTH:
            raise Breach(f"a type may be nested at most {MAX_DEPTH} deep")
        inner = node.parts if isinstance(node, s.CompoundType) else node.args
        parts = tuple([self._type(part, scope, depth + 1) for part in inner])
        found: Type
        if isinstance(node, s.CompoundType):
            name, found = node.kind, Compound(node.kind, parts)
            wanted = 1 if name == "ref" else len(parts)
        elif (name := node.name) in scope or name == "_":
            found, wanted = scope.get(name, Hole()), 0
        elif name in self.types:
            found, wanted = Compound(self.types[name], parts), len(self.types[name].parameters)
        elif is_dtype(in_full(name)):
            found, wanted = Tensor((), in_full(name)), 0
        else:
            raise CompileError(f"unknown type `{name}`", node.place)
        if len(parts) != wanted:
            message = f"`{name}` takes {wanted} type arguments, not {len(parts)}"
            raise CompileError(message, node.place)
        return found

    def _extent(self, node: s.Number | s.Meta | None) -> Extent:
        if isinstance(node, s.Number):
            if node.value.dtype.kind != "i":
                raise CompileError("an extent must be an integer or `?`", node.place)
            return int(node.text)
        return None if node is None else self.metadata.extent(node)
