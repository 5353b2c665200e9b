"""The context managers of `contextlib`."""

import contextlib
from dataclasses import dataclass
from typing import Any

from letrec.frontend.ops import EXHAUSTED
from letrec.library.registry import implements, takes_unions


@implements(contextlib.nullcontext)
def doing_nothing(enter_result: Any = None) -> Any:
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
def suppressing(*classes: Any) -> Any:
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
