"""The `letrec` command: run, show, draw and analyse a Relay file or a Python function."""

import argparse
import contextlib
import dataclasses
import importlib.util
import inspect
import json
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from letrec import ir, relay
from letrec.api import jit
from letrec.cache import folder
from letrec.errors import CompileError
from letrec.frontend import ops
from letrec.frontend.functions import lower
from letrec.interpreter import ConstructorValue, Reference, eval_function
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.traversal import mentioned
from letrec.pipeline import PASSES
from letrec.reflection import declared_fields, is_foreign, is_record_class
from letrec.relay.walking import Walk, finish
from letrec.wrappers import unwrapped


class _Mistake(Exception):
    """Something wrong with how the command was used."""


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        options.command(options)
    except ir.IRError:
        raise  # letrec's own fault, for which a traceback is the right report
    except (CompileError, _Mistake, OSError) as error:
        print(f"letrec: {error}", file=sys.stderr)
        return 1
    except Exception as error:  # raised by the user's program
        print("letrec:", "".join(traceback.format_exception_only(error)), end="", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="letrec", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Any], None], name: str, *, args: bool) -> argparse.ArgumentParser:
        made = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        made.set_defaults(command=run)
        made.add_argument(
            "file", metavar="FILE", help="net.rly, net.rly:function or file.py:function"
        )
        if args:
            about = "JSON text, a .json or .npy file, or an .npz file of arguments by name"
            made.add_argument("args", metavar="ARG", nargs="*", help=about)
        made.add_argument("--prelude", action="store_true", help="load Relay's prelude")
        return made

    run, show = command(_run, "run", args=True), command(_show, "ir", args=True)
    run.add_argument("--target", choices=["native", "interpret"], default="native")
    show.add_argument("--stage", choices=["parse", *PASSES, "llvm"], default="parse")
    draw, calls = command(_draw, "draw", args=False), command(_calls, "calls", args=False)
    draw.add_argument("-o", "--output", type=Path, required=True, help="an .svg or .dot file")
    calls.add_argument("--json", action="store_true")
    cache = commands.add_parser("cache", help=_cache.__doc__, description=_cache.__doc__)
    cache.add_argument("action", choices=["info", "clear"])
    cache.set_defaults(command=_cache)
    return parser


@dataclasses.dataclass(frozen=True)
class _Program:
    """A file's functions by name, and the name of the one that was chosen."""

    functions: Mapping[str, Any]
    name: str

    @property
    def entry(self) -> Any:
        if not callable(self.functions.get(self.name)):
            raise _Mistake(f"the file has no function `{self.name}`: choose one with FILE:name")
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


def _load(options: Any) -> _Program:
    path, _, name = options.file.rpartition(":")
    if not path or Path(options.file).exists():
        path, name = options.file, "main"
    found = _import(path) if path.endswith(".py") else relay.load(path, prelude=options.prelude)
    name = name.removeprefix("@")
    if name != "main" and not callable(found.get(name)):
        raise _Mistake(f"{path} has no function `{name}`")
    return _Program(found, name)


def _import(path: str) -> Mapping[str, Any]:
    sys.path.insert(0, str(Path(path).resolve().parent))
    # Registered under a name of its own, which dataclasses and their annotations look up.
    spec = importlib.util.spec_from_file_location("__letrec_main__", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _arguments(function: Any, texts: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    args: list[Any] = []
    keywords: dict[str, Any] = {}
    for text in texts:
        try:
            if text.endswith(".npz"):
                with np.load(text) as archive:
                    keywords |= archive
            elif text.endswith(".npy"):
                args.append(np.load(text))
            else:
                data = json.loads(Path(text).read_bytes() if text.endswith(".json") else text)
                args.append(_from_json(function, len(args), data))
        except (ValueError, TypeError, OverflowError, EOFError, BadZipFile) as error:
            raise _Mistake(f"cannot read the argument {text[:80]!r}: {error}") from None
    return args, keywords


def _from_json(function: Any, position: int, data: Any) -> Any:
    if isinstance(function, relay.Function):
        return function._from_json(position, data)
    if isinstance(data, dict):
        return {key: _from_json(function, position, value) for key, value in data.items()}
    if not isinstance(data, list):
        return data
    with contextlib.suppress(ValueError):  # a ragged list stays a list
        if (array := np.array(data)).dtype.kind in "biuf":
            return array
    return [_from_json(function, position, item) for item in data]


def _write_json(value: Any, out: list[str], open_objects: set[int]) -> Walk[None]:
    """`json.dumps` would recurse on the length of a linked list."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, list | tuple | dict | Reference | ConstructorValue) or _is_object(value):
        if id(value) in open_objects:
            raise _Mistake("the result contains itself, which JSON cannot show")
        open_objects.add(id(value))
        parts = _parts(value)
        is_list = isinstance(parts, list | tuple)
        out.append("[" if is_list else "{")
        for index, (key, part) in enumerate(enumerate(parts) if is_list else parts.items()):
            out.append(", " * (index > 0) + ("" if is_list else f"{json.dumps(str(key))}: "))
            yield _write_json(part, out, open_objects)
        out.append("]" if is_list else "}")
        open_objects.remove(id(value))
        return
    elif not isinstance(value, int | float | str | None):
        raise _Mistake(f"the result holds {value!r}, which JSON cannot show")
    out.append(json.dumps(value))


def _is_object(value: Any) -> bool:
    return not is_foreign(type(value).__module__) and is_record_class(type(value))


def _parts(value: Any) -> Any:
    if isinstance(value, ConstructorValue):
        return {value.tag: list(value.fields)}
    if isinstance(value, Reference):
        return {"ref": value.value}
    if isinstance(value, list | tuple | dict):
        return value
    return {name: getattr(value, name) for name in declared_fields(type(value)) or vars(value)}


def _run(options: Any) -> None:
    """Print the function's result as JSON."""
    program = _load(options)
    args, keywords = _arguments(program.entry, options.args)
    if isinstance(program.functions, relay.Module) and options.target == "interpret":
        function = eval_function(program.functions, program.name)
    else:
        function = jit(program.entry, target=options.target)
    out: list[str] = []
    finish(_write_json(function(*args, **keywords), out, set()))
    print("".join(out))


def _show(options: Any) -> None:
    """Print the IR. Stages after `parse` are typed, so they need the arguments."""
    program = _load(options)
    if options.stage == "parse" and program.name not in program.functions:
        print(ir.show(*program.graphs().values()), end="")
        return
    args, keywords = _arguments(program.entry, options.args)
    print(jit(program.entry).ir(*args, stage=options.stage, **keywords), end="")


def _draw(options: Any) -> None:
    """Draw the IR of the function and of all that it reaches."""
    program = _load(options)
    graphs = program.graphs()
    mentions = _mentions(graphs)
    names = reachable([program.name], mentions.__getitem__) if program.name in graphs else graphs
    drawing = ir.draw(*(graphs[name] for name in names))
    text = drawing.dot if options.output.suffix in (".dot", ".gv") else drawing.svg()
    options.output.write_text(text, encoding="utf-8")


def _mentions(graphs: Mapping[str, ir.Graph]) -> dict[str, list[str]]:
    """The globals that each global mentions, itself or in the functions inside it."""
    names = {graph: name for name, graph in graphs.items()}

    def found(root: ir.Graph) -> Iterator[str]:
        for graph in reachable([root], lambda f: (g for g in mentioned(f) if g not in names)):
            yield from (names[other] for other in mentioned(graph) if other in names)
            for node in graph.walk():
                if node.op is ops.GET_EXTERNAL and node.attr[1] in graphs:
                    yield node.attr[1]

    return {name: sorted(set(found(graph))) for name, graph in graphs.items()}


def _cache(options: Any) -> None:
    """Describe the cache of compiled code, or empty it."""
    if options.action == "clear":
        print(f"removed {folder.clear()} entries from {folder.path()}")
        return
    sizes = folder.sizes()
    print(f"folder: {folder.path()}\nentries: {len(sizes)}")
    print(f"size: {sum(sizes) / 1e6:.1f} MB of at most {folder.limit() / 1e6:g} MB")


def _calls(options: Any) -> None:
    """Print which of the file's functions mention which."""
    program = _load(options)
    mentions = _mentions(program.graphs())
    order = [sorted(group) for group in strongly_connected(mentions, mentions.__getitem__)]
    group_of = {name: index for index, group in enumerate(order) for name in group}
    edges = [(caller, callee) for caller in mentions for callee in mentions[caller]]
    recursive = {caller for caller, callee in edges if group_of[caller] == group_of[callee]}
    entered = {group_of[callee] for caller, callee in edges if group_of[caller] != group_of[callee]}
    live = set(reachable(mentions.keys() & {program.name}, mentions.__getitem__))
    if options.json:
        report = {
            "entries": sorted(name for name in mentions if group_of[name] not in entered),
            "recursive": sorted(recursive),
            "unreachable": sorted(mentions.keys() - live),
            "order": order,
        }
        print(json.dumps(report))
        return
    for name in (name for group in reversed(order) for name in group):
        marks = " (recursive)" * (name in recursive) + " (unreachable)" * (name not in live)
        print(name + marks + " -> " * bool(mentions[name]) + ", ".join(mentions[name]))
