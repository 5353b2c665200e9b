"""Names that a compiled function reads from the Python world around it."""

import builtins
from dataclasses import dataclass
from typing import Any

from letrec.unbound import MISSING

__all__ = ["MISSING", "Binding", "ClassMember"]


@dataclass(frozen=True, eq=False)
class Binding:
    """A global (`holder` is the module's dict), or an attribute of a module, class or cell."""

    holder: Any
    name: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binding) and (id(self.holder), self.name) == (
            id(other.holder),
            other.name,
        )

    def __hash__(self) -> int:
        return hash((id(self.holder), self.name))

    def get(self) -> Any:
        """The present value, or `MISSING`."""
        if type(self.holder) is dict:
            value = self.holder.get(self.name, MISSING)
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

    def __eq__(self, other: object) -> bool:
        return type(other) is ClassMember and super().__eq__(other)

    def __hash__(self) -> int:
        return ~super().__hash__()
