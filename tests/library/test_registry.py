"""Nothing is registered unchecked, undocumented, or with arguments that mean something else."""

import ast
import importlib
import inspect
import pkgutil

import numpy as np
from library.cases import CASES
from library.catalogue import DOCS, entries, is_special_ufunc, with_current_table
from library.harness import GLOBALS
from library.inputs import FLOATS, OTHERS

from letrec import library
from letrec.infer.implementations import implementation_of
from letrec.library.registry import IMPLEMENTATIONS

APART = (
    "scipy.stats",
    "scipy.interpolate",
    "scipy.ndimage",
    "scipy.signal",
    "scipy.spatial",
    "numpy.random",
    "scipy.integrate",
    "scipy.optimize",
    "scipy.sparse",
    "scipy._lib._sparse",
)


def named_in(case):
    """The functions, methods and attributes that a case spells out."""
    for node in ast.walk(ast.parse(case.text)):
        if isinstance(node, ast.Attribute):
            scope = GLOBALS | FLOATS | OTHERS
            if all(n.id in scope for n in ast.walk(node.value) if isinstance(n, ast.Name)):
                holder = eval(ast.unparse(node.value), scope)
                on_class = isinstance(holder, np.ndarray | np.generic | np.ufunc)
                yield inspect.getattr_static(type(holder) if on_class else holder, node.attr, None)


def test_every_entry_has_a_case():
    covered = {id(target) for case in CASES if not case.raises for target in named_in(case)}
    missing = [
        f"{prefix}.{name}" for prefix, name, target in entries() if id(target) not in covered
    ]
    assert not missing


def test_nothing_is_registered_outside_the_catalogue():
    """But for the modules that have their own tests, and subscripts such as `np.r_`."""
    for found in pkgutil.walk_packages(library.__path__, "letrec.library."):
        importlib.import_module(found.name)
    listed = {id(target) for _, _, target in entries()}
    for implementation in IMPLEMENTATIONS.values():
        target = implementation.target
        owner = getattr(target, "__objclass__", target)
        module = (
            "numpy" if isinstance(target, np.ufunc) else getattr(owner, "__module__", None) or ""
        )
        if module.startswith(("numpy", "scipy")) and not module.startswith(APART):
            assert (
                id(target) in listed or target.__name__ == "__getitem__" or is_special_ufunc(target)
            ), target


def test_arguments_have_numpys_names_and_positions():
    wrong, compared = [], 0
    for prefix, name, target in entries():
        implementation = implementation_of(target)
        try:
            theirs = list(inspect.signature(target).parameters.values())
        except (TypeError, ValueError):
            continue
        if name.startswith("__") or any(p.kind is p.VAR_POSITIONAL for p in theirs):
            continue
        ours = list(inspect.signature(implementation.function).parameters.values())
        del ours[: implementation.is_rule]
        names = [p.name for p in theirs if p.kind is not p.VAR_KEYWORD]
        for at, parameter in enumerate(ours):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and at < len(names):
                compared += 1
                if parameter.name != names[at]:
                    wrong.append(f"{prefix}.{name}: {parameter.name} for {names[at]}")
    assert compared > 200 and not wrong


def test_the_table_in_the_docs_is_current():
    text = DOCS.read_text()
    assert text == with_current_table(text), "run `python tests/library/catalogue.py`"
