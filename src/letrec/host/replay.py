"""What compiled code asks of Python when it runs a function for the second time."""

import copy
import hashlib
import io
import pickle
from typing import Any

import numpy as np

from letrec.host.parts import children_of

_DATA = (int, float, str, bytes, set, frozenset, np.ndarray, np.generic, np.dtype, type(None))


def keep_answer(answer: Any) -> Any:
    return np.frombuffer(pickle.dumps(answer), np.uint8)


def recall_answer(kept: Any) -> Any:
    return pickle.loads(kept.tobytes())


class _Questions(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """What is no data, such as a function or a file, goes by its name."""
        is_data = isinstance(value, _DATA) or children_of(value) is not None
        return None if is_data else getattr(value, "__qualname__", type(value).__qualname__)


def digest_question(*parts: Any) -> int:
    _Questions(text := io.BytesIO()).dump(parts)
    return int.from_bytes(hashlib.sha256(text.getbuffer()).digest()[:7])


def copy_generator(generator: Any) -> Any:
    return copy.deepcopy(generator)


def assign_generator(generator: Any, source: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator, source = generator.bit_generator, source.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        generator.state = source.state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(source.get_state(legacy=False))
