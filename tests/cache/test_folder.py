"""Nothing that happens to the cache's folder costs more than a compilation."""

import errno
import os
import pickle
import resource
import signal
import stat
import subprocess
import sys

import platformdirs
import pytest
from cache.modules import load_program

import letrec
from letrec.cache import environment, folder
from letrec.cli import main
from letrec.native.jit import linker


@pytest.fixture
def call(tmp_path, cache, events):
    """Calls a program as a new process would, and gives what was logged."""

    def call(factor=3, **options):
        function = load_program(tmp_path, f"def f(x): return x * {factor}").f
        assert letrec.jit(function, **options)(2.0) == 2.0 * factor
        return events()

    events()
    return call


def programs(cache):
    return sorted(cache.glob("program-*"))


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:20],
        lambda content: content[:-1],
        lambda content: content + b"\0",
        lambda content: content[:-300] + bytes([content[-300] ^ 1]) + content[-299:],
        lambda content: content.replace(b'"signature": "(float)"', b'"signature": "(bloat)"'),
    ],
)
def test_a_damaged_entry_is_replaced(damage, call, cache):
    call()
    for entry in [*programs(cache), *cache.glob("object-*")]:
        entry.write_bytes(damage(entry.read_bytes()))
    events = call()
    assert (events[0], events[-1]) == ("ignored", "compiled")
    assert call() == ["loaded"]


def test_another_programs_entry_under_this_name_is_not_run(call, cache):
    call(5)
    (other,) = programs(cache)
    call()
    (entry,) = set(programs(cache)) - {other}
    entry.write_bytes(other.read_bytes())
    assert call() == ["ignored", "compiled"]


def test_nothing_is_unpickled(call, cache, tmp_path):
    call()
    (entry,), planted = programs(cache), pickle.dumps(Planted(tmp_path / "ran"))
    entry.write_bytes(planted)
    assert call() == ["ignored", "compiled"]
    folder.write(entry.stem, {"steps": "of another format"}, planted)
    assert call() == ["cannot", "compiled"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("nowhere", path)])
def test_an_entry_that_is_no_file(make, call, cache):
    call()
    (entry,) = programs(cache)
    entry.unlink()
    make(entry)
    assert call()[-1] == "compiled"


def test_a_folder_that_cannot_be_made(call, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LETREC_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert call()[-1] == call()[-1] == "compiled"


def test_a_read_only_folder_is_read(call, cache, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    def only_read(path, flags, *args, open=os.open, **options):
        return (refuse if flags & os.O_CREAT else open)(path, flags, *args, **options)

    call()
    before = sorted(cache.iterdir())
    # Permissions would not stop the superuser.
    for name, replacement in [("open", only_read), ("utime", refuse), ("unlink", refuse)]:
        monkeypatch.setattr(os, name, replacement)
    assert call() == ["loaded"]
    assert call(4)[-2:] == ["could", "compiled"]
    assert sorted(cache.iterdir()) == before


def test_a_full_disk_leaves_no_part_of_an_entry(call, cache, tmp_path):
    before, limits = sorted(cache.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    function = load_program(tmp_path, "def f(x): return x * 3").f
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        result = letrec.jit(function)(2.0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (result, sorted(cache.iterdir())) == (6.0, before)


def test_a_new_folder_and_its_entries_are_private(call, tmp_path, monkeypatch):
    monkeypatch.setenv("LETREC_CACHE_DIR", str(made := tmp_path / "new" / "cache"))
    mask = os.umask(0)
    try:
        call()
    finally:
        os.umask(mask)
    assert stat.S_IMODE(made.stat().st_mode) == 0o700
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in made.iterdir()} == {0o600}


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(mode, call, cache):
    call()
    cache.chmod(mode)
    assert call() == ["letrec", "could", "could", "compiled"]  # a warning, once
    assert call() == ["could", "could", "compiled"]
    cache.chmod(0o755)
    assert call() == ["loaded"]


def test_what_belongs_to_another_user_is_not_used(call, cache, monkeypatch):
    call()
    programs(cache)[0].chmod(0o666)
    assert call() == ["ignored", "compiled"]
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert call() == ["letrec", "could", "could", "compiled"]


def test_the_least_recently_used_entries_go_past_the_limit(cache, monkeypatch):
    folder.clear()
    monkeypatch.setenv("LETREC_CACHE_MB", "0.035")
    first, *others = names = [f"object-{folder.digest(index)}" for index in range(4)]
    for index, name in enumerate(names):
        folder.write(name, None, bytes(10_000))
        os.utime(cache / f"{name}.letrec", (index, index))
        folder.mark_used(first)
    assert set(folder.names("")) == {first, *others[1:]}
    folder.write(others[0], None, bytes(40_000))
    assert sum(folder.sizes()) <= 35_000 and len(folder.sizes()) == 3


@pytest.mark.parametrize("limit", ["0", "lots", "-1"])
def test_the_cache_can_be_turned_off(limit, call, cache, monkeypatch):
    call()
    before = sorted(cache.iterdir())
    monkeypatch.setenv("LETREC_CACHE_MB", limit)
    assert call()[-1] == call(4)[-1] == "compiled"
    assert sorted(cache.iterdir()) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(environment, "_source", lambda: "another release"),
        lambda patch: patch.setattr("numpy.__version__", "2.99"),
        lambda patch: patch.setattr(sys, "version", "3.99"),
        lambda patch: patch.setattr("llvmlite.binding.llvm_version_info", (99, 0, 0)),
        lambda patch: patch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "another"),
        lambda patch: patch.setenv("LETREC_VERIFY", "again"),
    ],
)
def test_another_environment_has_other_entries(change, call, monkeypatch):
    call()
    monkeypatch.setattr(linker, "identity", linker.identity.__wrapped__)
    assert call() == ["loaded"]
    change(monkeypatch)
    assert call() == ["compiled"]


def test_each_target_has_its_own_entries(call):
    generic = letrec.Target("generic")
    events = [call(), call(target=generic), call(target=generic), call(target="interpret")]
    assert events == [["compiled"], ["compiled"], ["loaded"], ["compiled"]]


def test_the_key_follows_every_file_of_letrec(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    monkeypatch.setattr(environment, "_PACKAGE", str(tmp_path))
    digests = set()
    for text in ("one", "two"):
        (tmp_path / "deep" / "stack.ll").write_text(text)
        assert environment._source.__wrapped__() is None  # it changed under this process
        with monkeypatch.context() as patch:
            patch.setattr(environment, "_IMPORTED_AT", 2**63)
            digests.add(environment._source.__wrapped__())
    assert len(digests) == 2


def test_the_default_folder_is_the_platforms(monkeypatch):
    monkeypatch.delenv("LETREC_CACHE_DIR")
    assert folder.path() == platformdirs.user_cache_dir("letrec")


def test_the_command_shows_and_clears_only_entries(call, cache, capsys):
    call()
    count = len(list(cache.iterdir()))
    (cache / "notes.letrec").write_text("mine")
    (cache / "program-1").mkdir()
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [f"folder: {cache}", f"entries: {count}"]
    assert lines[2].endswith("MB of at most 256 MB")
    assert lines[3] == f"removed {count} entries from {cache}"
    assert sorted(path.name for path in cache.iterdir()) == ["notes.letrec", "program-1"]
    assert call() == ["compiled"]


SCRIPT = """
import sys
from dataclasses import dataclass
import numpy as np
import letrec

@dataclass(frozen=True)
class Node:
    left: "Node | str"
    right: "Node | str"

WORDS = {"a": 0, "b": 1}
KNOWN = {"x", "y", "z"}

def encode(p, tree):
    if isinstance(tree, str):
        return p["embed"][WORDS[tree]]
    return np.tanh(encode(p, tree.left) @ p["w"] + encode(p, tree.right))

def loss(p, tree):
    return encode(p, tree).sum() + ("y" in KNOWN) + hash("y") % 1000

rng = np.random.default_rng(int(sys.argv[1]))
p = {"embed": rng.normal(size=(2, 30, 30)), "w": rng.normal(size=(30, 30))}
compiled = letrec.jit(loss)
print(np.isclose(compiled(p, tree := Node("a", Node("b", "a"))), loss(p, tree)))
try:
    compiled(p, Node("a", "c"))
except KeyError as error:
    print(error)
print("letrec.infer" in sys.modules)
"""


@pytest.mark.slow
def test_processes_race_to_fill_the_cache_and_a_later_one_needs_no_compiler(cache, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)

    def start(seed):
        command, env = [sys.executable, script, seed], os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    racers = [process.communicate()[0].split() for process in [start("1"), start("2")]]
    assert [output[:2] for output in racers] == [["True", "'c'"]] * 2
    assert start("3").communicate()[0].split() == ["True", "'c'", "False"]
    assert {entry.suffix for entry in cache.iterdir()} == {".letrec"}
