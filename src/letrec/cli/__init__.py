"""The `letrec` command: run, show, draw and analyse a Relay file or a Python function."""

import argparse
import json
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from letrec import ir, relay
from letrec.api import jit
from letrec.cache import folder
from letrec.cli.arguments import is_negative, read_arguments
from letrec.cli.programs import Mistake, load_program, mentions_of
from letrec.cli.results import to_json
from letrec.driver.compilation import stages
from letrec.errors import CompileError
from letrec.interpreter import eval_function
from letrec.ir.components import reachable, strongly_connected


def main(argv: Sequence[str] | None = None) -> int:
    options = _options(sys.argv[1:] if argv is None else argv)
    try:
        options.command(options)
    except ir.IRError:
        raise  # letrec's own fault, for which a traceback is the right report
    except (CompileError, Mistake, OSError) as error:
        print(f"letrec: {error}", file=sys.stderr)
        return 1
    except Exception as error:  # raised by the user's program
        print("letrec:", "".join(traceback.format_exception_only(error)), end="", file=sys.stderr)
        return 1
    return 0


def _options(words: Sequence[str]) -> argparse.Namespace:
    """Arguments may stand on both sides of an option, and may begin with a minus."""
    parser = _parser()
    # After a space, `argparse` does not take a number such as -1e-3 for an option.
    options, rest = parser.parse_known_args([f" {w}" if is_negative(w) else w for w in words])
    if rest and (not hasattr(options, "args") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if hasattr(options, "args"):
        options.args = [
            w[1:] if w[:1] == " " and is_negative(w[1:]) else w for w in options.args + rest
        ]
    return options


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
            about = (
                "a number, JSON text, a .json or .npy file, or an .npz file of arguments by name"
            )
            made.add_argument("args", metavar="ARG", nargs="*", help=about)
        made.add_argument("--prelude", action="store_true", help="load Relay's prelude")
        return made

    run, show = command(_run, "run", args=True), command(_show, "ir", args=True)
    run.add_argument("--target", choices=["native", "interpret"], default="native")
    show.add_argument("--stage", choices=stages(), default="parse")
    draw, calls = command(_draw, "draw", args=False), command(_calls, "calls", args=False)
    draw.add_argument("-o", "--output", type=Path, required=True, help="an .svg or .dot file")
    calls.add_argument("--json", action="store_true")
    cache = commands.add_parser("cache", help=_cache.__doc__, description=_cache.__doc__)
    cache.add_argument("action", choices=["info", "clear"])
    cache.set_defaults(command=_cache)
    return parser


def _run(options: Any) -> None:
    """Print the function's result as JSON."""
    program = load_program(options)
    args, keywords = read_arguments(program.entry, options.args)
    if isinstance(program.functions, relay.Module) and options.target == "interpret":
        function = eval_function(program.functions, program.name)
    else:
        function = jit(program.entry, target=options.target)
    print(to_json(function(*args, **keywords)))


def _show(options: Any) -> None:
    """Print the IR. Stages after `parse` are typed, so they need the arguments."""
    program = load_program(options)
    if options.stage == "parse" and program.name not in program.functions:
        print(ir.show(*program.graphs().values()), end="")
        return
    args, keywords = read_arguments(program.entry, options.args)
    print(jit(program.entry).ir(*args, stage=options.stage, **keywords), end="")


def _draw(options: Any) -> None:
    """Draw the IR of the function and of all that it reaches."""
    program = load_program(options)
    graphs = program.graphs()
    mentions = mentions_of(graphs)
    names = reachable([program.name], mentions.__getitem__) if program.name in graphs else graphs
    drawing = ir.draw(*(graphs[name] for name in names))
    text = drawing.dot if options.output.suffix in (".dot", ".gv") else drawing.svg()
    options.output.write_text(text, encoding="utf-8")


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
    program = load_program(options)
    mentions = mentions_of(program.graphs())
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
