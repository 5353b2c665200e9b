"""What compiled code asks of Python when it runs a function for the second time."""

import copy
import pickle
from typing import Any

import numpy as np


def keep_answer(answer: Any) -> Any:
    return np.frombuffer(pickle.dumps(answer), np.uint8)


def recall_answer(kept: Any) -> Any:
    return pickle.loads(kept.tobytes())


def copy_generator(generator: Any) -> Any:
    return copy.deepcopy(generator)


def assign_generator(generator: Any, source: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator, source = generator.bit_generator, source.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        generator.state = source.state
