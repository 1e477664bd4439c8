"""Fixed policies for sharing work with a server, built on ONNX Runtime and Pillow."""

import contextlib
import io
import json
import multiprocessing
import pickle
import socket
import statistics
import struct
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import networkx as nx
import numpy as np
import onnx
import onnxruntime
from PIL import Image

from binding import Array, command_json
from reference import open_reference

Cut = tuple[str, ...]  # the tensors that are sent; none for all local
JPEG: Cut = ("the file",)


@cache
def load(path: Path) -> onnx.ModelProto:
    return onnx.shape_inference.infer_shapes(onnx.load(path))


@cache
def recipe_of(path: Path) -> Any:
    return next(json.loads(p.value) for p in load(path).metadata_props if p.key == "cleave.recipe")


def preprocess(path: Path, file: bytes) -> Array:
    recipe, image = recipe_of(path), Image.open(io.BytesIO(file)).convert("RGB")
    width, height = (recipe["resize"] * side // min(image.size) for side in image.size)
    crop, method = recipe["crop"], Image.Resampling[recipe.get("filter", "bilinear").upper()]
    left, top = round((width - crop) / 2), round((height - crop) / 2)
    image = image.resize((width, height), method).crop((left, top, left + crop, top + crop))
    planes = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")[None]
    mean, std = (255 * np.array(recipe[key], np.float32)[:, None, None] for key in ("mean", "std"))
    return np.asarray((planes - mean) / std)


@cache
def part(path: Path, inputs: Cut, outputs: Cut, threads: int) -> onnxruntime.InferenceSession:
    model = onnx.utils.Extractor(load(path)).extract_model(list(inputs), list(outputs))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # The device shares this machine, so the server's threads must not spin between requests.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def send(connection: socket.socket, message: object) -> None:
    data = pickle.dumps(message)
    connection.sendall(struct.pack("<I", len(data)) + data)


def receive(connection: socket.socket) -> Any:
    (size,) = struct.unpack("<I", connection.recv(4, socket.MSG_WAITALL))
    return pickle.loads(connection.recv(size, socket.MSG_WAITALL))


def serve_forever(listener: socket.socket) -> None:
    """For one client, this benchmark."""
    with listener.accept()[0] as connection:
        listener.close()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            path, feed = receive(connection)
            if tuple(feed) == JPEG:
                feed = {"input": preprocess(path, feed[JPEG[0]])}
            send(connection, part(path, tuple(feed), ("logits",), 2).run(None, feed)[0])


@contextlib.contextmanager
def serving_onnx_runtime() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = multiprocessing.get_context("spawn").Process(
            target=serve_forever, args=(listener,)
        )
        process.start()
    try:
        yield url
    finally:
        process.kill()


class Client:
    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self.connection = socket.create_connection((address.hostname, address.port or 80))
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self, path: Path, cut: Cut, file: bytes) -> Any:
        feed: dict[str, Any] = {JPEG[0]: file} if cut == JPEG else {"input": preprocess(path, file)}
        if not cut:
            return part(path, ("input",), ("logits",), 1).run(None, feed)[0]
        if cut not in (JPEG, ("input",)):
            feed = dict(zip(cut, part(path, ("input",), cut, 1).run(None, feed), strict=True))
        send(self.connection, (path, feed))
        return receive(self.connection)


class Rules:
    """Neurosurgeon's and DADS's choices, from ONNX Runtime's own layer times and the true link."""

    def __init__(self, path: Path, device_ms: float, server_ms: float) -> None:
        """The times are the whole network's, at full speed."""
        layers = [
            layer
            for layer in command_json("inspect", path)["layers"]
            if layer["kernel"] != "folded"
        ]
        self.sizes = {"input": layers[0]["inputs"][0]["bytes"]}
        self.sizes |= {
            layer["outputs"][0]["name"]: layer["outputs"][0]["bytes"] for layer in layers
        }
        self.reads = {
            layer["outputs"][0]["name"]: [
                t["name"] for t in layer["inputs"] if t["name"] in self.sizes
            ]
            for layer in layers
        }
        self.narrow = ["input"] + [
            layer["outputs"][0]["name"]
            for layer in layers
            if layer["cut_bytes"] == layer["outputs"][0]["bytes"]
        ]
        shares = self.profile(path)
        self.shares = {
            layer["outputs"][0]["name"]: shares.get(layer["name"], 0) for layer in layers
        }
        self.device_ms, self.server_ms = device_ms, server_ms

    @staticmethod
    def profile(path: Path) -> dict[str, float]:
        """Each node's share of the time. Only light optimisation keeps the nodes' names."""
        with tempfile.TemporaryDirectory() as folder:
            options = onnxruntime.SessionOptions()
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
            options.intra_op_num_threads = 1
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            session = onnxruntime.InferenceSession(path, options)
            for _ in range(5):
                session.run(None, {"input": np.ones((1, 3, 224, 224), np.float32)})
            events = json.loads(Path(session.end_profiling()).read_text())
        times = defaultdict(list)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                times[event["name"].removesuffix("_kernel_time")].append(event["dur"])
        total = sum(map(statistics.median, times.values()))
        return {name: statistics.median(each) / total for name, each in times.items()}

    def choose(self, share: float, mbit: float, round_trip_ms: float) -> tuple[Cut, Cut]:
        """The best single tensor, and the minimum cut; either is empty if all local is faster."""
        slow_ms = self.device_ms / share
        total = sum(self.shares.values())

        def link_ms(name: str) -> float:
            return float(self.sizes[name] * 8e-3 / mbit)

        before, done = {"input": 0.0}, 0.0
        for name, own in self.shares.items():
            before[name] = done = done + own
        costs = {
            name: before[name] * slow_ms + link_ms(name) + (total - before[name]) * self.server_ms
            for name in self.narrow
        }
        single = min(costs, key=lambda name: costs[name])

        flow = nx.DiGraph([("device", "input")])
        for name, own in self.shares.items():
            flow.add_edge("device", name, capacity=round(1e3 * own * self.server_ms))
            flow.add_edge(name, "server", capacity=round(1e3 * own * slow_ms))
            for source in self.reads[name]:
                flow.add_edge(source, (source,), capacity=round(1e3 * link_ms(source)))
                flow.add_edges_from([((source,), name), (name, source)])
        cost, (local, _) = nx.minimum_cut(flow, "device", "server")
        crossing = tuple(
            dict.fromkeys(
                s
                for name in self.reads
                if name not in local
                for s in self.reads[name]
                if s in local
            )
        )
        overhead = round_trip_ms + link_ms("logits")
        return (
            (single,) if costs[single] + overhead < total * slow_ms else (),
            crossing if cost / 1e3 + overhead < total * slow_ms else (),
        )


def network_ms(path: Path, threads: int) -> float:
    session, feed = open_reference(path, threads), {"input": np.ones((1, 3, 224, 224), np.float32)}
    times = []
    for _ in range(9):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)
