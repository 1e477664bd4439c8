"""A fog network's folder and its processes, for the benchmarks and the tests."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from onnx import numpy_helper

from binding import COMMAND, Array

ROLES = ("sensors", "fog", "actuators")


def wait_for(condition: Callable[[], Any], seconds: float = 60) -> Any:
    end = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > end:
            raise TimeoutError("the condition never held")
        time.sleep(0.01)
    return result


class Site:
    """Leaving its `with` block stops every process that it started."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.prefixes: dict[str, Sequence[str]] = {}

    @classmethod
    def create(cls, folder: Path | str, table: Path | str, *options: object) -> Self:
        site = cls(folder)
        command = [COMMAND, "fog", "init", table, "--output", folder, *options]
        subprocess.run([str(word) for word in command], check=True, capture_output=True)
        return site

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def topology(self) -> Any:
        return json.loads((self.folder / "topology.json").read_text())

    @property
    def names(self) -> list[str]:
        topology = self.topology
        return [node["name"] for role in ROLES for node in topology[role]]

    @contextmanager
    def editing(self) -> Iterator[Any]:
        topology = self.topology
        yield topology
        (self.folder / "topology.json").write_text(json.dumps(topology))

    def ask(self, verb: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [*self.prefixes.get("operator", ()), COMMAND, "fog", verb, self.folder]
        words = [str(word) for word in (*command, *arguments)]
        return subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)

    def run(self, verb: str, *arguments: object) -> str:
        result = self.ask(verb, *arguments)
        if result.returncode != 0:
            raise RuntimeError(f"fog {verb} exited with {result.returncode}: {result.stderr}")
        return result.stdout

    def json(self, verb: str, *arguments: object) -> Any:
        return json.loads(self.run(verb, *arguments, "--json"))

    def status(self) -> Any:
        return json.loads(self.ask("status", "--json").stdout)

    def wait_until_all(self, phase: str) -> Any:
        def check() -> Any:
            status = self.status()
            phases = {node["phase"] for node in status["nodes"].values()}
            return status if not status["missing"] and phases == {phase} else None

        return wait_for(check)

    def start(self, name: str, *options: object, pipes_output: bool = False) -> None:
        """Its notes go to NAME.log in the folder, and its decisions to NAME.out."""
        role = ["cloud", self.folder] if name == "cloud" else ["fog", "node", self.folder]
        naming = [] if name == "cloud" else ["--name", name]
        command = [*self.prefixes.get(name, ()), COMMAND, *role, *naming, *options]
        with (
            (self.folder / f"{name}.out").open("ab") as output,
            (self.folder / f"{name}.log").open("ab") as log,
        ):
            self.processes[name] = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if pipes_output else output,
                stderr=log,
                bufsize=0,
            )

    def start_all(self, *options: object) -> None:
        for name in self.names:
            if name not in self.processes:
                self.start(name, *options)

    def feed(self, name: str, *lines: object) -> None:
        stream = self.processes[name].stdin
        assert stream
        stream.write("".join(f"{line}\n" for line in lines).encode())

    def decisions(self, name: str) -> list[Any]:
        lines = (self.folder / f"{name}.out").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.communicate()

    def stop(self, *names: str) -> None:
        """Fails unless each ends cleanly, which under the sanitizers includes leaks."""
        stopping = {name: self.processes.pop(name) for name in names or list(self.processes)}
        for process in stopping.values():
            process.terminate()
        failures = []
        for name, process in stopping.items():
            try:
                process.communicate(timeout=30)
            finally:
                process.kill()
            if process.returncode > 0:
                failures.append(f"{name} exited with {process.returncode}: {self.log(name)}")
        if failures:
            raise RuntimeError("\n".join(failures))

    def export(self) -> Path:
        self.run("export", "--output", self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def parameters(self) -> list[Array]:
        """The weights and then the biases of each hidden layer, and then of each actuator."""
        graph = onnx.load(self.export()).graph
        stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        products = [node for node in graph.node if node.op_type == "Gemm"]
        return [
            np.asarray(array)
            for node in products
            for array in (stored[node.input[1]], -stored[node.input[2]])
        ]
