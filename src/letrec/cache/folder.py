"""The cache's folder: entries of JSON and bytes, by name.

An entry is machine code that will be run, so only what nobody but this user can have written is
read. No trouble with the disk is an error: a read finds nothing, and a write is dropped.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from letrec.locks import log

DEFAULT_MEGABYTES = 256
_OURS = re.compile(r"[a-z]+(-[0-9a-f]{32})+\.letrec(\.[0-9a-f]{16})?")
"""The name of an entry, or of one that is being written."""
_SUFFIX = ".letrec"
_CHECKSUM_SIZE = 32


def path() -> str:
    if chosen := os.environ.get("LETREC_CACHE_DIR"):
        return os.path.expanduser(chosen)
    import platformdirs

    return platformdirs.user_cache_dir("letrec")


def limit() -> int:
    """The most bytes that the entries may take. Zero turns the cache off."""
    text = os.environ.get("LETREC_CACHE_MB") or DEFAULT_MEGABYTES
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e6)
    _warn_once(f"LETREC_CACHE_MB is not a number of megabytes, so the cache is off: {text!r}")
    return 0


def digest(*facts: Any) -> str:
    """A part of a name, which stands for these JSON values."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


@contextmanager
def _opened(*, create: bool = False) -> Iterator[int]:
    """The folder's descriptor. Entries are reached through it, so it cannot be swapped."""
    if create:
        os.makedirs(path(), 0o700, exist_ok=True)
    folder = os.open(path(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not is_private(os.fstat(folder)):
            message = f"letrec does not use the cache in {path()}: other users can write to it"
            _warn_once(message)
            raise PermissionError(message)
        yield folder
    finally:
        os.close(folder)


def _listing(folder: int, prefix: str = "") -> list[tuple[str, os.stat_result]]:
    """Our files, the last used first."""
    found = []
    for name in os.listdir(folder):
        if name.startswith(prefix) and _OURS.fullmatch(name):
            with suppress(FileNotFoundError):
                found.append((name, os.lstat(name, dir_fd=folder)))
    files = [item for item in found if not stat.S_ISDIR(item[1].st_mode)]
    return sorted(files, key=lambda item: -item[1].st_mtime_ns)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def names(prefix: str) -> list[str]:
    """The entries whose names start so, the last used first."""
    with suppress(OSError), _opened() as folder:
        files = [file for file, _ in _listing(folder, prefix) if file.endswith(_SUFFIX)]
        return [file.removesuffix(_SUFFIX) for file in files]
    return []


def read(name: str) -> tuple[Any, bytes] | None:
    """The JSON value and the bytes that were written under a name."""
    if not (most := limit()):
        return None
    with suppress(OSError), _opened() as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(name + _SUFFIX, "rb", opener=lambda f, _: os.open(f, flags, dir_fd=folder)) as f:
            status = os.fstat(f.fileno())
            usable = stat.S_ISREG(status.st_mode) and is_private(status) and status.st_size <= most
            checksum, content = (f.read(_CHECKSUM_SIZE), f.read()) if usable else (b"", b"")
        return _unpacked(name, checksum, content)
    return None


def read_shipped(folder: Path, name: str) -> tuple[Any, bytes] | None:
    """`read` for an entry within letrec's package, which is trusted as its source is."""
    with suppress(OSError), open(folder / (name + _SUFFIX), "rb") as file:
        return _unpacked(name, file.read(_CHECKSUM_SIZE), file.read())
    return None


def _unpacked(name: str, checksum: bytes, content: bytes) -> tuple[Any, bytes] | None:
    if checksum != _checksum(name, content):
        log.info("ignored the damaged or foreign cache entry %s", name)
        return None
    header, _, code = content.partition(b"\n")
    return json.loads(header), code


def mark_used(name: str) -> None:
    """Put an entry last in line for removal."""
    with suppress(OSError), _opened() as folder:
        os.utime(name + _SUFFIX, dir_fd=folder, follow_symlinks=False)


def write(name: str, header: Any, code: bytes) -> None:
    write_all({name: (header, code)})


def write_all(entries: Mapping[str, tuple[Any, bytes]]) -> None:
    """Add entries, each whole or not at all, and remove the least recently used past the limit."""
    room, contents = limit(), {}
    for name, (header, code) in entries.items():
        if _CHECKSUM_SIZE + len(content := json.dumps(header).encode() + b"\n" + code) <= room:
            contents[name] = content
    if not contents:
        return
    try:
        with _opened(create=True) as folder:
            for name, content in contents.items():
                _replace(folder, name + _SUFFIX, _checksum(name, content) + content)
            for file, status in _listing(folder):
                if (room := room - status.st_size) < 0:
                    _unlink(folder, file)
    except OSError as error:
        log.info("could not write to the cache: %s", error)


def _replace(folder: int, file: str, content: bytes) -> None:
    draft = f"{file}.{os.urandom(8).hex()}"
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600, dir_fd=folder)) as f:
            f.write(content)
        os.replace(draft, file, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _unlink(folder, draft)


def remove(name: str) -> None:
    with suppress(OSError), _opened() as folder:
        _unlink(folder, name + _SUFFIX)


def _unlink(folder: int, file: str) -> None:
    with suppress(FileNotFoundError):  # another process was first
        os.unlink(file, dir_fd=folder)


def sizes() -> list[int]:
    """The bytes that each entry takes. Unlike the functions above, this raises `OSError`."""
    with suppress(FileNotFoundError), _opened() as folder:
        return [status.st_size for _, status in _listing(folder)]
    return []


def clear() -> int:
    """Remove the entries and nothing else, and count them. This raises `OSError` too."""
    with suppress(FileNotFoundError), _opened() as folder:
        for file, _ in (files := _listing(folder)):
            _unlink(folder, file)
        return len(files)
    return 0
