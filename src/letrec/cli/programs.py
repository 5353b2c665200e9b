"""The file that a command is given: its functions, and which of them mention which."""

import dataclasses
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from letrec import ir, relay
from letrec.frontend import ops
from letrec.frontend.functions import lower
from letrec.host.wrappers import unwrapped
from letrec.ir.components import reachable
from letrec.ir.traversal import mentioned


class Mistake(Exception):
    """Something wrong with how the command was used."""


@dataclasses.dataclass(frozen=True)
class ProgramFile:
    """A file's functions by name, and the name of the one that was chosen."""

    functions: Mapping[str, Any]
    name: str

    @property
    def entry(self) -> Any:
        if not callable(self.functions.get(self.name)):
            raise Mistake(f"the file has no function `{self.name}`: choose one with FILE:name")
        return self.functions[self.name]

    def graphs(self) -> dict[str, ir.Graph]:
        """The untyped IR of every function that the file defines."""
        if isinstance(self.functions, relay.Module):
            return dict(self.functions.ir)
        sources = {name: unwrapped(value) for name, value in self.functions.items()}
        return {
            name: lower(source)
            for name, source in sources.items()
            if inspect.isfunction(source) and source.__module__ == self.functions["__name__"]
        }


def load_program(options: Any) -> ProgramFile:
    path, _, name = options.file.rpartition(":")
    if not path or Path(options.file).exists():
        path, name = options.file, "main"
    found = _import(path) if path.endswith(".py") else relay.load(path, prelude=options.prelude)
    name = name.removeprefix("@")
    if name != "main" and not callable(found.get(name)):
        raise Mistake(f"{path} has no function `{name}`")
    return ProgramFile(found, name)


def _import(path: str) -> Mapping[str, Any]:
    sys.path.insert(0, str(Path(path).resolve().parent))
    # Registered under a name of its own, which dataclasses and their annotations look up.
    spec = importlib.util.spec_from_file_location("__letrec_main__", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def mentions_of(graphs: Mapping[str, ir.Graph]) -> dict[str, list[str]]:
    """The globals that each global mentions, itself or in the functions inside it."""
    names = {graph: name for name, graph in graphs.items()}

    def found(root: ir.Graph) -> Iterator[str]:
        for graph in reachable([root], lambda f: (g for g in mentioned(f) if g not in names)):
            yield from (names[other] for other in mentioned(graph) if other in names)
            for node in graph.walk():
                if node.op is ops.GET_EXTERNAL and node.attr[1] in graphs:
                    yield node.attr[1]

    return {name: sorted(set(found(graph))) for name, graph in graphs.items()}
