"""Cleave's C API through ctypes, and its server as a process, for the benchmarks and the tests."""

import ctypes as c
import json
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]

BUILD = Path(os.environ.get("CLEAVE_BUILD", Path(__file__).parents[1] / "build")).resolve()
COMMAND = BUILD / "cleave"


def command_json(*arguments: object) -> Any:
    return json.loads(subprocess.check_output([str(COMMAND), *map(str, arguments), "--json"]))


class CleaveError(Exception):
    pass


class Error(c.Structure):
    _fields_ = (("status", c.c_int), ("message", c.c_char * 2048))


class Tensor(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("type", c.c_int),
        ("rank", c.c_int),
        ("dims", c.POINTER(c.c_int64)),
        ("data", c.c_void_p),
    )


class Report(c.Structure):
    _fields_ = (
        ("placement", c.c_int),
        ("latency_ms", c.c_double),
        ("edge_ms", c.c_double),
        ("bytes_up", c.c_size_t),
        ("bytes_down", c.c_size_t),
        ("bytes_deployed", c.c_size_t),
        ("cut", c.c_char_p),
        ("codecs", c.c_char_p),
        ("warning", c.c_char_p),
        ("lacks_deployment", c.c_bool),
    )


class EdgeOptions(c.Structure):
    _fields_ = (
        ("cuts", c.POINTER(c.c_char_p)),
        ("cut_count", c.c_size_t),
        ("objective", c.c_int),
        ("deadline_ms", c.c_double),
        ("device_memory", c.c_size_t),
        ("data_budget", c.c_size_t),
        ("keep_input_local", c.c_bool),
        *((name, c.c_char_p) for name in ("calibration", "profile", "edge_profile", "radio")),
        *((name, c.c_double) for name in ("idle_watts", "busy_watts", "interval_ms")),
        *((name, c.c_double) for name in ("priority", "drop_after_ms")),
        ("expected_requests", c.c_size_t),
    )


LATENCY, THROUGHPUT, ENERGY = range(3)
ON_DEVICE, ON_EDGE, SPLIT = range(3)


@cache
def library() -> c.CDLL:
    loaded = c.CDLL(str(BUILD / "libcleave.so"))
    pointer, text, size = c.c_void_p, c.c_char_p, c.c_size_t
    signatures: dict[str, tuple[Any, ...]] = {
        "model_load": (pointer, text, text, pointer),
        "model_fetch": (pointer, pointer, c.c_size_t, text, text, pointer),
        "model_deploy": (c.c_bool, pointer, text, pointer, pointer, pointer),
        "model_set_precision": (c.c_bool, pointer, c.c_int, pointer),
        "model_free": (None, pointer),
        "model_output_count": (size, pointer),
        "session_create": (pointer, pointer, c.c_int, pointer),
        "session_free": (None, pointer),
        "session_connect": (c.c_bool, pointer, text, pointer, pointer),
        "session_run": (c.c_bool, pointer, pointer, size, pointer),
        "session_run_image": (c.c_bool, pointer, text, size, pointer),
        "session_output": (Tensor, pointer, size),
        "session_report": (Report, pointer),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(loaded, f"cleave_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def checked(name: str, *arguments: object) -> Any:
    error = Error()
    result = getattr(library(), f"cleave_{name}")(*arguments, c.byref(error))
    if not result:
        raise CleaveError(error.message.decode(errors="replace"))
    return result


class Model:
    handle = None

    def __init__(
        self, source: Path | str, recipe: str | None = None, edge: str = "", precision: str = "fp32"
    ) -> None:
        """A file, or with `edge` the name of a model that is published there."""
        arguments = (os.fsencode(source), recipe and recipe.encode())
        self.handle = (
            checked("model_fetch", (c.c_char_p * 1)(edge.encode()), 1, *arguments)
            if edge
            else checked("model_load", *arguments)
        )
        checked("model_set_precision", self.handle, {"fp32": 1, "bf16": 16}[precision])

    def deploy(self, edge: str) -> int:
        sent = c.c_size_t()
        checked("model_deploy", self.handle, edge.encode(), None, c.byref(sent))
        return sent.value

    def __del__(self) -> None:
        library().cleave_model_free(self.handle)


class Session:
    handle = None

    def __init__(
        self,
        model: Model,
        threads: int = 0,
        edge: str | Sequence[str] = (),
        cuts: Sequence[str] = (),
        **options: object,
    ) -> None:
        self.handle = checked("session_create", model.handle, threads)
        self.output_count = library().cleave_model_output_count(model.handle)
        for url in [edge] if isinstance(edge, str) else edge:
            names = (c.c_char_p * len(cuts))(*(cut.encode() for cut in cuts))
            checked(
                "session_connect",
                self.handle,
                url.encode(),
                c.byref(EdgeOptions(names, len(cuts), **options)),
            )

    def __del__(self) -> None:
        library().cleave_session_free(self.handle)

    def bind(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        """A call that runs these inputs and leaves the outputs in the session."""
        arrays = {name: np.asarray(array, order="C") for name, array in inputs.items()}
        tensors = [
            Tensor(
                name.encode(),
                onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
                array.ndim,
                (c.c_int64 * array.ndim)(*array.shape),
                array.ctypes.data,
            )
            for name, array in arrays.items()
        ]
        function, error = library().cleave_session_run, Error()
        arguments = (
            c.c_void_p(self.handle),
            c.byref((Tensor * len(tensors))(*tensors)),
            c.c_size_t(len(tensors)),
            c.byref(error),
        )

        def run(_kept_alive: object = (self, arrays)) -> None:
            if not function(*arguments):
                raise CleaveError(error.message.decode(errors="replace"))

        return run

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        self.bind(inputs)()
        return self.outputs()

    def run_image(self, file: bytes) -> list[Array]:
        checked("session_run_image", self.handle, file, len(file))
        return self.outputs()

    def outputs(self) -> list[Array]:
        arrays = []
        for index in range(self.output_count):
            tensor = library().cleave_session_output(self.handle, index)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.type)
            array = np.empty(tensor.dims[: tensor.rank], dtype)
            c.memmove(array.ctypes.data, tensor.data, array.nbytes)
            arrays.append(array)
        return arrays

    @property
    def report(self) -> Report:
        """A copy, whose strings outlive the next request."""
        report = library().cleave_session_report(self.handle)
        return Report(*(getattr(report, field[0]) for field in Report._fields_))


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[str]
    join: str | None


@contextmanager
def serving(
    store: Path,
    address: str = "127.0.0.1:0",
    threads: int | None = 2,
    flags: Sequence[object] = (),
    log: int | IO[str] | None = None,
    wrapper: Sequence[str] = (),
    program: Path = COMMAND,
) -> Iterator[Server]:
    command = [
        *wrapper,
        program,
        "serve",
        "--listen",
        address,
        "--store",
        store,
        *(["--threads", threads] if threads else []),
        *flags,
    ]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=log, text=True
    ) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().split()[-1]
            words = process.stdout.readline().split() if url.startswith("https") else []
            yield Server(url, process, words[-1] if "join" in words[:1] else None)
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
