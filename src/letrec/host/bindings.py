"""Names that a compiled function reads from the Python world around it."""

import builtins
import gc
import types
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import CompileError
from letrec.host.unbound import MISSING

_LAZY_IMPORT = getattr(types, "LazyImportType", None)


def _imported(lazy: Any, name: str) -> Any:
    try:
        return lazy.resolve()
    except Exception as error:
        raise CompileError(f"the lazy import of `{name}` failed: {error}") from None


@dataclass(frozen=True, eq=False)
class Binding:
    """A global (`holder` is the module's dict), or an attribute of a module, class or cell."""

    holder: Any
    name: str

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Binding) or type(other) is not type(self):
            return False
        return other.holder is self.holder and other.name == self.name

    def __hash__(self) -> int:
        return hash((id(self.holder), self.name))

    def get(self) -> Any:
        """The present value, or `MISSING`."""
        if type(self.holder) is dict:
            value = self.holder.get(self.name, MISSING)
            if type(value) is _LAZY_IMPORT:
                value = self.holder[self.name] = _imported(value, self.name)
            return getattr(builtins, self.name, MISSING) if value is MISSING else value
        try:
            return getattr(self.holder, self.name)
        except (AttributeError, ValueError):  # an empty cell raises ValueError
            return MISSING

    def set(self, value: Any) -> None:
        if type(self.holder) is dict:
            self.holder[self.name] = value
        else:
            setattr(self.holder, self.name, value)


@dataclass(frozen=True, eq=False)
class ClassMember(Binding):
    """What a class defines under a name, before any descriptor has had its say."""

    def get(self) -> Any:
        for base in self.holder.__mro__:
            if self.name in vars(base):
                return vars(base)[self.name]
        return MISSING


@dataclass(frozen=True, eq=False)
class OwnAttribute(Binding):
    """An attribute that a class has itself, and does not inherit."""

    def get(self) -> Any:
        return vars(self.holder).get(self.name, MISSING)


@dataclass(frozen=True, eq=False)
class KeysOf(Binding):
    """The keys of a dict that is an attribute."""

    def get(self) -> Any:
        return tuple(super().get())


@dataclass(frozen=True, eq=False)
class EmptyCache(Binding):
    """The results of a cached function from outside, which last for one compiled call."""

    def get(self) -> Any:
        return {}


@dataclass(frozen=True, eq=False)
class CachedResults(Binding):
    """The dict in which CPython keeps the results of a cached function that has no bound."""

    def get(self) -> Any:
        held, attributes = gc.get_referents(self.holder), vars(self.holder)
        return next(part for part in held if type(part) is dict and part is not attributes)


@dataclass(frozen=True, eq=False)
class Entries(Binding):
    """The keys and values of a mapping that is an attribute."""

    def get(self) -> Any:
        return tuple(super().get().items())


@dataclass(frozen=True, eq=False)
class LoadedModule(Binding):
    """The module that an `import` would give without running anything. The holder is `sys`."""

    def get(self) -> Any:
        return self.holder.modules.get(self.name, MISSING)


@dataclass(frozen=True, eq=False)
class ColumnArray(Binding):
    """A column of a table as an array or, if the name is empty, all of it."""

    def get(self) -> Any:
        if self.name and self.name not in self.holder.columns:
            return MISSING
        return self._convert(self.holder[self.name] if self.name else self.holder)

    def _convert(self, column: Any) -> Any:
        return column.to_numpy()


@dataclass(frozen=True, eq=False)
class Length(Binding):
    """That of the holder."""

    def get(self) -> Any:
        return len(self.holder)


@dataclass(frozen=True, eq=False)
class ColumnValues(ColumnArray):
    def _convert(self, column: Any) -> Any:
        return column.values
