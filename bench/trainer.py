"""Cleave's training engine from Python, through the library that bench/training.c builds."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binding import BUILD

LIBRARY = BUILD / "libbench_training.so"
OPTIMIZERS = ("sgd", "adamw")
MOMENTUM = 0.9

Floats = NDArray[np.float32]


class Variable(ctypes.Structure):
    _fields_ = (
        ("values", ctypes.POINTER(ctypes.c_float)),
        ("gradients", ctypes.POINTER(ctypes.c_float)),
        ("count", ctypes.c_size_t),
        ("value", ctypes.c_int),
    )


def address(array: NDArray[Any] | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


class Trainer:
    """`values` and `gradients` are flat views of Cleave's own memory, by tensor name."""

    def __init__(
        self,
        model: Path,
        batch: int,
        threads: int,
        *,
        updates_statistics: bool,
        optimizer: str = "sgd",
        weight_decay: float = 0,
    ) -> None:
        self.library = library = ctypes.CDLL(str(LIBRARY))
        library.trainer_create.restype = ctypes.c_void_p
        library.trainer_step.restype = ctypes.c_double
        library.trainer_error.restype = library.trainer_variable.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p(
            library.trainer_create(
                bytes(model),
                ctypes.c_size_t(batch),
                threads,
                ctypes.c_bool(updates_statistics),
                OPTIMIZERS.index(optimizer),
                ctypes.c_float(MOMENTUM),
                ctypes.c_float(weight_decay),
            )
        )
        if not self.handle:
            raise RuntimeError(library.trainer_error().decode())
        self.values: dict[str, Floats] = {}
        self.gradients: dict[str, Floats] = {}
        arrays: list[Floats] = []
        variable = Variable()
        while name := library.trainer_variable(
            self.handle, ctypes.c_size_t(len(arrays)), ctypes.byref(variable)
        ):
            arrays.append(np.ctypeslib.as_array(variable.values, (variable.count,)))
            if len(arrays) <= 2:
                continue
            self.values[name.decode()] = arrays[-1]
            if variable.gradients:
                gradients = np.ctypeslib.as_array(variable.gradients, (variable.count,))
                self.gradients[name.decode()] = gradients
        self.input, self.output = arrays[:2]

    def step(
        self,
        labels: NDArray[np.int32] | None,
        rate: float,
        teacher_logits: Floats | None = None,
        temperature: float = 1,
    ) -> float:
        """Returns the loss."""
        return float(
            self.library.trainer_step(
                self.handle,
                address(labels),
                address(teacher_logits),
                ctypes.c_float(temperature),
                ctypes.c_float(rate),
            )
        )

    def close(self) -> None:
        self.library.trainer_free(self.handle)
