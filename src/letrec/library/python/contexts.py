"""The context managers of `contextlib` and `warnings`."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any

from letrec.frontend.ops import EXHAUSTED, Intrinsic
from letrec.library.registry import implements, takes_unions


@implements(contextlib.nullcontext)
def nullcontext(enter_result: Any = None) -> Any:
    return Inert(enter_result)


@dataclass(eq=False)
class Inert:
    """A manager that does nothing, so that its block need not be compiled as a `try`."""

    result: Any

    def __enter__(self) -> Any:
        return self.result

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> None:
        pass


@dataclass(eq=False)
class Suppressing:
    classes: Any

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> bool:
        return isinstance(error, self.classes)


@implements(contextlib.suppress)
def suppress(*classes: Any) -> Any:
    return Suppressing(classes)


@dataclass(eq=False)
class Managed:
    """What a function under `contextmanager` gives. Being stored makes the generator resumable."""

    generator: Any

    def __enter__(self) -> Any:
        if (item := self.generator.step()) is EXHAUSTED:
            raise RuntimeError("generator didn't yield")
        return item

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> bool:
        if self.generator.step(None, error) is not EXHAUSTED:
            raise RuntimeError("generator didn't stop")
        return True


@takes_unions
def generator_context(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return Managed(function(*args, **keywords))


save_filters = Intrinsic("save_filters")
restore_filters = Intrinsic("restore_filters")


@dataclass(eq=False)
class Filtering:
    action: Any
    category: Any
    saved: Any = None

    def __enter__(self) -> None:
        self.saved = save_filters()
        if self.action is not None:
            warnings.simplefilter(self.action, self.category)

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> None:
        if self.saved is not None:
            restore_filters(self.saved)


@implements(warnings.catch_warnings)
def catch_warnings(*, action: Any = None, category: Any = Warning) -> Any:
    return Filtering(action, category)
