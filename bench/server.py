"""What a server costs with 1,000 clients, and how it fares with overload and rude clients."""

import asyncio
import contextlib
import json
import random
import resource
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
from onnx import helper, numpy_helper

from binding import COMMAND, ON_EDGE, Model, Server, Session, serving

CLIENTS, ROUNDS, PATIENCE = 1000, 20, 0.1
FEED = {"x": np.ones((1, 1, 1, 4), np.float32)}


def save(path: Path, convolutions: int) -> None:
    """Four numbers in, and a few out, so that the load generator has little to do."""
    weights = {
        "pads": np.array([0, 0, 0, 0, 0, 63, 55, 52] if convolutions else [0] * 8),
        "w": np.random.default_rng(0).normal(0, 0.04, (64, 64, 3, 3)).astype(np.float32),
    }
    nodes = [helper.make_node("Pad", ["x", "pads"], ["0"])]
    for i in range(convolutions):
        nodes.append(helper.make_node("Conv", [f"{i}", "w"], [f"{i + 1}"], pads=[1] * 4))
    nodes.append(helper.make_node("GlobalAveragePool", [f"{convolutions}"], ["y"]))
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, FEED["x"].shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    onnx.save(helper.make_model(graph), path)


def cpu_seconds(server: Server) -> float:
    return time.clock_gettime(~server.process.pid << 3 | 2)  # Linux's clock of that process


def megabytes(server: Server) -> float:
    pages = Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]
    return int(pages) * resource.getpagesize() / 1e6


Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class Client:
    """Of the Open Inference Protocol. It opens a connection whenever none is free."""

    url: str
    model: str
    patience: float = 0
    free: list[Stream] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.place = urlsplit(self.url)
        tensor = {"name": "x", "datatype": "FP32", "shape": [1, 1, 1, 4], "data": [1] * 4}
        parameters = {"timeout": round(1e6 * self.patience)} if self.patience else {}
        body = json.dumps({"inputs": [tensor], "parameters": parameters})
        self.request = (
            f"POST /v2/models/{self.model}/infer HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.place.username}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE

    async def connect(self) -> Stream:
        tls = self.tls if self.place.username else None
        return await asyncio.open_connection(self.place.hostname, self.place.port, ssl=tls)

    async def ask(self) -> tuple[bool, float]:
        start = time.perf_counter()
        reader, writer = stream = self.free.pop(0) if self.free else await self.connect()
        writer.write(self.request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
        self.free.append(stream)
        return head.split()[1] == b"200", time.perf_counter() - start

    async def at_rate(self, rate: float, seconds: float) -> list[tuple[bool, float]]:
        """Random arrivals, whether or not earlier ones have been answered."""
        chance, start, due, tasks = random.Random(rate), time.perf_counter(), 0.0, []
        while (due := due + chance.expovariate(rate)) < seconds:
            await asyncio.sleep(start + due - time.perf_counter())
            tasks.append(asyncio.create_task(self.ask()))
        return await asyncio.gather(*tasks)

    async def back_to_back(self, connections: int, seconds: float) -> float:
        async def repeat() -> int:
            served = 0
            while time.perf_counter() < start + seconds:
                served += (await self.ask())[0]
            return served

        start = time.perf_counter()
        served = sum(await asyncio.gather(*(repeat() for _ in range(connections))))
        return served / (time.perf_counter() - start)

    def close(self) -> None:
        for _, writer in self.free:
            writer.transport.abort()


def report_cost(name: str, server: Server, before: float) -> None:
    busy = (cpu_seconds(server) - before) / (CLIENTS * ROUNDS)
    time.sleep(1)
    before = cpu_seconds(server)
    time.sleep(3)
    idle = (cpu_seconds(server) - before) / 3
    print(f"| {name} | {1e6 * busy:.0f} | {idle:.2%} | {megabytes(server):.0f} |", flush=True)


def cost_of_devices(name: str, server: Server, path: Path) -> None:
    model = Model(path)
    devices = [Session(model, 1, server.join or server.url, ["edge"]) for _ in range(CLIENTS)]
    for rounds in (4, ROUNDS):
        before = cpu_seconds(server)
        for device in devices * rounds:
            device.run(FEED)
            assert device.report.placement == ON_EDGE
    report_cost(f"devices, {name}", server, before)


async def cost_of_clients(name: str, server: Server) -> None:
    with contextlib.closing(Client(server.join or server.url, "tiny")) as client:
        client.free = [await client.connect() for _ in range(CLIENTS)]
        for rounds in (1, ROUNDS):
            before = cpu_seconds(server)
            for _ in range(CLIENTS * rounds):
                assert (await client.ask())[0]
        report_cost(f"inference protocol, {name}", server, before)


def spread(outcomes: list[tuple[bool, float]], served: bool) -> str:
    times = [1e3 * seconds for ok, seconds in outcomes if ok == served]
    return f"{np.median(times):.1f} / {np.percentile(times, 99):.1f}" if times else "-"


async def overload(server: Server) -> None:
    with contextlib.closing(Client(server.url, "heavy")) as client:
        await client.ask()
        peak = max([await client.back_to_back(count, 2) for count in (2, 8)])
    print(f"\nThe peak is {peak:.0f} requests a second. Times are median / p99 ms.")
    print("| load | longest wait | served, of the peak | their time | a refusal's time |")
    for load, patience in ((0.8, PATIENCE), (2, PATIENCE), (4, PATIENCE), (2, 0)):
        with contextlib.closing(Client(server.url, "heavy", patience)) as client:
            start = time.perf_counter()
            outcomes = await client.at_rate(load * peak, 5)
            rate = sum(ok for ok, _ in outcomes) / (time.perf_counter() - start)
        wait = f"{patience:g} s" if patience else "default"
        times = f"{spread(outcomes, served=True)} | {spread(outcomes, served=False)}"
        print(f"| {load}x | {wait} | {rate / peak:.0%} | {times} |", flush=True)


async def among_rude(name: str, address: Callable[[], str]) -> None:
    polite, greedy, slow = (Client(address(), "heavy") for _ in range(3))
    await polite.ask()
    cells = [spread(await polite.at_rate(20, 2), served=True)]
    slow.free = [await slow.connect() for _ in range(200)]
    for _, writer in slow.free:
        writer.write(slow.request[:-10])
    for connections in (0, 100):
        outcomes, _ = await asyncio.gather(
            polite.at_rate(20, 3), greedy.back_to_back(connections, 3)
        )
        served = sum(ok for ok, _ in outcomes) / len(outcomes)
        cells.append(f"{spread(outcomes, served=True)} ({served:.0%} served)")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for client in (polite, greedy, slow):
        client.close()


@contextlib.contextmanager
def fresh_server(models: Path, name: str) -> Iterator[tuple[Server, Callable[[], str]]]:
    """Also gives a way to get the address with a new credential."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--models", models, *(["--tls", "--state", folder] if name == "TLS" else [])]

        def address() -> str:
            place = ["--address", urlsplit(server.url).netloc, "--state", folder]
            command = [str(COMMAND), "token", "add", str(time.monotonic_ns()), *place]
            return (
                subprocess.check_output(command, text=True).strip() if server.join else server.url
            )

        with serving(Path(folder), threads=1, flags=flags, log=subprocess.DEVNULL) as server:
            yield server, address


def main() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as folder:
        models = Path(folder)
        save(models / "tiny.onnx", 0)
        save(models / "heavy.onnx", 12)
        print(f"| {CLIENTS} connected | CPU microseconds a request | idle CPU | MB |")
        for name in ("loopback", "TLS"):
            with fresh_server(models, name) as (server, _):
                cost_of_devices(name, server, models / "tiny.onnx")
            with fresh_server(models, name) as (server, _):
                asyncio.run(cost_of_clients(name, server))
        with fresh_server(models, "loopback") as (server, _):
            asyncio.run(overload(server))
        print("\n| a client's median / p99 ms | alone | with 200 stalled | and 100 greedy |")
        for name in ("loopback", "TLS"):
            with fresh_server(models, name) as (_, address):
                asyncio.run(among_rude(name, address))


if __name__ == "__main__":
    main()
