"""Prints what a split over loopback adds to a request, beside the cost of copying its tensor."""

import argparse
import multiprocessing
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from binding import SPLIT, Model, Session, command_json, serving
from reference import seeded_picture
from timing import interleaved_medians


def acknowledge(connection: socket.socket, size: int) -> None:
    received = bytearray(size)
    while connection.recv_into(received, size, socket.MSG_WAITALL):
        connection.sendall(b"!")


@contextmanager
def bare_receiver(size: int) -> Iterator[socket.socket]:
    """Another process, which reads `size` bytes from loopback TCP and answers with one."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as connection,
    ):
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        receiver = multiprocessing.get_context("spawn").Process(
            target=acknowledge, args=(connection, size)
        )
        receiver.start()
        yield sender
        sender.shutdown(socket.SHUT_WR)
        receiver.join()


def spread_cuts(path: Path) -> list[tuple[str, int]]:
    """The smallest cut in each quarter of the model."""
    layers = [layer for layer in command_json("inspect", path)["layers"] if layer["cut_bytes"]]
    quarters = [layers[len(layers) * i // 4 : len(layers) * (i + 1) // 4] for i in range(4)]
    best = [min(reversed(part), key=lambda layer: layer["cut_bytes"]) for part in quarters]
    return [(layer["outputs"][0]["name"], layer["cut_bytes"]) for layer in best]


def measure(model: Model, url: str, cut: str, size: int, threads: int, rounds: int) -> str:
    inputs, tensor = {"input": seeded_picture(0)}, bytes(size)
    local, split = Session(model, threads), Session(model, threads, url, [cut])
    with bare_receiver(size) as sender:

        def copy() -> None:
            sender.sendall(tensor)
            sender.recv(1)

        def run_and_copy() -> None:
            local.run(inputs)
            copy()

        def run_split() -> None:
            split.run(inputs)
            assert split.report.placement == SPLIT

        whole, divided, copied, both = interleaved_medians(
            [lambda: local.run(inputs), run_split, copy, run_and_copy],
            rounds,
        )
    times = (whole, divided, divided - whole, copied, both - whole)
    return " | ".join([f"{size / 1e3:.0f}", *(f"{time:.2f}" for time in times)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    print("Median milliseconds. A copy is the same bytes over a bare loopback socket:")
    print("alone in a loop, and as the time that it adds to a local run.\n")
    print("| model | threads | cut | KB | local | split | added | copy alone | copy added |")
    print("| --- | ---: | --- |" + " ---: |" * 6)
    for threads in arguments.threads:
        with tempfile.TemporaryDirectory() as store, serving(Path(store), threads=threads) as edge:
            for path in arguments.models:
                for cut, size in spread_cuts(path):
                    cells = measure(Model(path), edge.url, cut, size, threads, arguments.rounds)
                    print(f"| {path.stem} | {threads} | {cut} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
