"""Imports point one way."""

import ast
from pathlib import Path

import pytest
from scripts import in_fresh_process

import letrec
from letrec.infer.calls import Engine

LAYERS = [
    "platforms", "dataclass",
    "errors", "locks", "settings", "host.unbound", "ir", "host", "primitives", "analysis",
    "interpreter", "transforms", "frontend", "library", "infer", "vectorize", "parallel",
    "batching", "autodiff", "semantics", "pipeline", "cache", "native", "driver", "api",
    "interop", "relay", "cli", "__init__", "__main__",
]  # fmt: skip


def layer_of(parts):
    """The place of a module in the order: its own if it has one, and otherwise its package's."""
    module = ".".join(parts[:2])
    return LAYERS.index(module if module in LAYERS else parts[0])


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [prefix + alias.name for alias in node.names]
            yield from (layer_of(n.split(".")[1:]) for n in names if n.startswith("letrec."))


def test_a_module_imports_only_from_its_own_layer_and_those_before_it():
    root, upward = Path(letrec.__file__).parent, []
    for path in root.rglob("*.py"):
        own = layer_of(path.relative_to(root).with_suffix("").parts)
        upward += [(path, LAYERS[layer]) for layer in layers_imported_by(path) if layer > own]
    assert upward == []


def test_rules_name_no_class_of_the_engine():
    """So their annotations are those of `infer/interface.py`, to which mypy holds them."""
    engine = {cls.__name__ for cls in Engine.__mro__}
    for path in (Path(letrec.__file__).parent / "semantics").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("letrec.infer"):
                assert engine.isdisjoint(alias.name for alias in node.names), path


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("letrec", {"letrec.ir", "llvmlite", "lark", "scipy", "jax", "torch"}),
        ("letrec.driver.compilation", {"lark", "scipy", "jax", "torch"}),
    ],
    ids=["package", "compiler"],
)
def test_an_import_loads_nothing_heavy_that_it_does_not_need(module, heavy):
    code = f"import {module}, sys; print(sorted({heavy} & {{*sys.modules}}))"
    assert in_fresh_process(code) == "[]\n"


def test_the_toolkit_is_there_without_an_import_of_its_own():
    names = ["ir.Graph", "analysis.CallGraph", "interpreter.evaluate", "primitives.scalar.ADD"]
    code = f"import letrec; {', '.join(f'letrec.{name}' for name in names)}; print(dir(letrec))"
    assert "'relay'" in in_fresh_process(code)


def test_the_runtime_knows_no_cpython():
    """Alone, it refers to no Python object, and calls only the C library and itself."""
    code = """if True:
        import letrec, re, sys
        before = set(sys.modules)
        from letrec.native import libc, runtime
        from letrec.native.runtime.structures import SHARED
        module = runtime.module_of([each for part in SHARED.values() for each in part], True)
        called = set(re.findall(r"declare [^@]*@([\\w.]+)", module.text()))
        known = {getattr(each, "name", None) for each in vars(libc).values()}
        print(sorted(x for x in called - known if not x.startswith(("letrec.", "llvm."))))
        print(module.objects, "malloc" in called)
        print([x for x in sys.modules.keys() - before if re.match("letrec.native.c?python", x)])
    """
    assert in_fresh_process(code).splitlines() == ["[]", "{} True", "[]"]
