"""Each inference engine behind one face, in a process of its own.

So no engine's threads or libraries meet another's, one that crashes ends only itself, and
DeepSparse can have its old NumPy. Importing an engine is left until it is asked for.
"""

import io
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timing import take_turn, wait_until_idle

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Bound:
    """An engine with its inputs in place: the call to time, and the outputs that it left."""

    run: Callable[[], object]
    outputs: Callable[[], list[NDArray[Any]]]


@dataclass(frozen=True)
class Setup:
    path: Path
    threads: int
    setting: str
    output_names: list[str]


Binder = Callable[[Arrays], Bound]
Opener = Callable[[Setup], Binder]


def cleave() -> Opener:
    from binding import Model, Session, library

    library()

    def open_model(setup: Setup) -> Binder:
        session = Session(Model(setup.path, precision=setup.setting or "fp32"), setup.threads)
        return lambda inputs: Bound(session.bind(inputs), session.outputs)

    return open_model


def onnx_runtime() -> Opener:
    import onnxruntime

    from reference import open_reference

    def open_model(setup: Setup) -> Binder:
        options = onnxruntime.SessionOptions()
        if setup.setting == "precise":  # without VNNI, its default int8 kernels saturate
            options.add_session_config_entry("session.x64quantprecision", "1")
        elif setup.setting == "literal":
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = open_reference(setup.path, setup.threads, options)

        def bind(inputs: Arrays) -> Bound:
            binding = session.io_binding()
            for name, array in inputs.items():
                binding.bind_cpu_input(name, array)
            for name in setup.output_names:
                binding.bind_output(name)
            return Bound(lambda: session.run_with_iobinding(binding), binding.copy_outputs_to_cpu)

        return bind

    return open_model


def open_vino() -> Opener:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it reports to nobody
    import openvino

    def open_model(setup: Setup) -> Binder:
        settings = {
            "INFERENCE_NUM_THREADS": setup.threads,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": setup.setting or "f32",
        }
        request = openvino.Core().compile_model(setup.path, "CPU", settings).create_infer_request()

        def bind(inputs: Arrays) -> Bound:
            for name, array in inputs.items():
                request.set_tensor(name, openvino.Tensor(array))
            return Bound(
                lambda: request.infer(share_outputs=True),
                lambda: [request.get_tensor(name).data for name in setup.output_names],
            )

        return bind

    return open_model


def ncnn_engine() -> Opener:
    import ncnn

    def open_model(setup: Setup) -> Binder:
        net = ncnn.Net()
        net.opt.num_threads = setup.threads
        net.opt.use_vulkan_compute = False
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.use_bf16_storage = setup.setting == "bf16"
        if net.load_param(str(setup.path)) or net.load_model(str(setup.path.with_suffix(".bin"))):
            raise ValueError("it cannot load the converted model")

        def bind(inputs: Arrays) -> Bound:
            # Its tensors have no batch axis, and no 64-bit integers.
            arrays = [
                a[0].astype(np.int32) if a.dtype == np.int64 else a[0] for a in inputs.values()
            ]
            mats = [ncnn.Mat(array).clone() for array in arrays]
            results: list[Any] = []

            def run() -> None:
                with net.create_extractor() as extractor:
                    for index, mat in enumerate(mats):
                        extractor.input(f"in{index}", mat)
                    results[:] = [
                        extractor.extract(f"out{index}")[1]
                        for index in range(len(setup.output_names))
                    ]

            return Bound(run, lambda: [np.array(mat)[None] for mat in results])

        return bind

    return open_model


def mnn() -> Opener:
    import MNN

    def open_model(setup: Setup) -> Binder:
        interpreter = MNN.Interpreter(str(setup.path))
        session = interpreter.createSession({"numThread": setup.threads, "precision": "high"})
        caffe = MNN.Tensor_DimensionType_Caffe

        def read(name: str) -> NDArray[Any]:
            tensor = interpreter.getSessionOutput(session, name)
            shape = tensor.getShape()
            host = MNN.Tensor(shape, MNN.Halide_Type_Float, np.zeros(shape, np.float32), caffe)
            tensor.copyToHostTensor(host)
            return np.array(host.getNumpyData())

        def bind(inputs: Arrays) -> Bound:
            copies = [
                (
                    interpreter.getSessionInput(session, name),
                    MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, caffe)
                    if array.dtype == np.float32
                    else MNN.Tensor(
                        array.shape, MNN.Halide_Type_Int, array.astype(np.int32), caffe
                    ),
                )
                for name, array in inputs.items()
            ]

            def run() -> None:
                for own, host in copies:  # it reuses an input's memory
                    own.copyFrom(host)
                interpreter.runSession(session)

            return Bound(run, lambda: list(map(read, setup.output_names)))

        return bind

    return open_model


def lite_rt() -> Opener:
    from ai_edge_litert.interpreter import Interpreter

    def open_model(setup: Setup) -> Binder:
        """XNNPACK is its default. An image comes with its channels last, which is not timed."""
        interpreter = Interpreter(str(setup.path), num_threads=setup.threads)
        interpreter.allocate_tensors()
        places = {
            detail["name"]: detail
            for detail in interpreter.get_input_details() + interpreter.get_output_details()
        }

        def bind(inputs: Arrays) -> Bound:
            for name, array in inputs.items():
                place = places[name]
                is_turned = tuple(place["shape"]) != array.shape
                given = np.moveaxis(array, 1, -1) if is_turned else array
                interpreter.set_tensor(place["index"], given.astype(place["dtype"]))
            return Bound(
                interpreter.invoke,
                lambda: [interpreter.get_tensor(places[n]["index"]) for n in setup.output_names],
            )

        return bind

    return open_model


def deep_sparse() -> Opener:
    os.environ |= {"NM_DISABLE_ANALYTICS": "1", "NM_VERSION_CHECK": "false"}
    import deepsparse

    def open_model(setup: Setup) -> Binder:
        engine = deepsparse.Engine(str(setup.path), batch_size=1, num_cores=setup.threads)

        def bind(inputs: Arrays) -> Bound:
            arrays = [inputs[name] for name in engine.input_names]

            def run() -> list[NDArray[Any]]:
                return list(engine.run(arrays, val_inp=False))

            return Bound(run, run)

        return bind

    return open_model


ENGINES = {
    "Cleave": cleave,
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": open_vino,
    "ncnn": ncnn_engine,
    "MNN": mnn,
    "LiteRT": lite_rt,
    "DeepSparse": deep_sparse,
}


def to_bytes(arrays: Arrays) -> bytes:
    """Pickled arrays do not pass between versions of NumPy."""
    np.savez(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def from_bytes(saved: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(saved)))


def memory_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split(f"{field}:")[1].split()[0])


def serve(parent: Connection) -> None:
    """Answers inputs with outputs and what the first of them cost, and None with a turn's times."""
    engine, path, *settings = parent.recv()
    open_model, bind = ENGINES[engine](), None
    while True:
        if saved := parent.recv():
            inputs = from_bytes(saved)
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
            start, held = time.perf_counter(), memory_bytes("VmRSS")
            bind = bind or open_model(Setup(Path(path), *settings))
            bound = bind(inputs)
            bound.run()
            cost = (time.perf_counter() - start, memory_bytes("VmHWM") - held)
            answer: object = (to_bytes({str(i): a for i, a in enumerate(bound.outputs())}), cost)
        else:
            answer = take_turn(bound.run)
        wait_until_idle()
        parent.send(answer)


class EngineError(Exception):
    pass


class Contestant:
    """An engine's process, with one model open."""

    def __init__(self, engine: str, setup: Setup) -> None:
        self.engine, self.setup = engine, setup
        self.seconds, self.peak_bytes = 0.0, 0  # of the last run: the first one also loads
        python = Path(sys.prefix, "deepsparse/bin/python") if engine == "DeepSparse" else None
        near, far = socket.socketpair()
        with far:
            self.process = subprocess.Popen(
                [python or sys.executable, __file__, str(far.fileno())],
                pass_fds=[far.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=None if os.environ.get("BENCH_VERBOSE") else subprocess.DEVNULL,
            )
        self.link = Connection(near.detach())
        self.link.send((engine, str(setup.path), setup.threads, setup.setting, setup.output_names))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.link.close()

    def ask(self, question: bytes | None) -> Any:
        try:
            self.link.send(question)
            return self.link.recv()
        except (EOFError, ConnectionError) as error:
            raise EngineError(f"{self.engine} cannot run {self.setup.path.name}") from error

    def run(self, inputs: Arrays) -> list[NDArray[Any]]:
        """Later turns repeat these inputs."""
        outputs, (self.seconds, self.peak_bytes) = self.ask(to_bytes(inputs))
        return list(from_bytes(outputs).values())

    def take_turn(self) -> list[float]:
        return list(self.ask(None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
