"""The occupancy network on torch.distributed with gloo: a process for each node, as in Cleave."""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from fog_recipe import batches, learnt_rows, read_occupancy, standardised

SENSORS, FOG, ACTUATOR = range(5), range(5, 9), 9
NEURONS_PER_NODE, WARM_UP_STEPS = 2, 50


def wait(transfers: list[Any]) -> None:
    for transfer in transfers:
        transfer.wait()


def sense(rank: int, column: Any, steps: list[Any]) -> None:
    for rows in steps:
        values = column[rows, rank]
        wait([dist.isend(values, peer) for peer in FOG])


def compute(rank: int, labels: Any, steps: list[Any], layer: Any, optimizer: Any) -> None:
    """Every transfer is posted as early as it can be, so that they overlap."""
    before, width = (FOG, NEURONS_PER_NODE) if rank == ACTUATOR else (SENSORS, 1)
    parts = [torch.empty(len(steps[0]), width) for _ in before]
    residuals = torch.empty(len(steps[0]), NEURONS_PER_NODE)

    def expect_inputs() -> list[Any]:
        return [dist.irecv(part, peer) for part, peer in zip(parts, before, strict=True)]

    arrivals = expect_inputs()
    for number, rows in enumerate(steps, start=1):
        wait(arrivals)
        inputs = torch.cat(parts, dim=1).requires_grad_(rank == ACTUATOR)
        arrivals = expect_inputs() if number < len(steps) else []
        optimizer.zero_grad()
        sends = []
        if rank == ACTUATOR:
            loss = torch.nn.functional.binary_cross_entropy_with_logits
            loss(layer(inputs), labels[rows]).backward()
            shares = [share.contiguous() for share in inputs.grad.split(width, dim=1)]
            sends = [dist.isend(share, peer) for share, peer in zip(shares, FOG, strict=True)]
        else:
            outputs = torch.sigmoid(layer(inputs))
            wait([dist.irecv(residuals, ACTUATOR), dist.isend(outputs.detach(), ACTUATOR)])
            outputs.backward(residuals)
        optimizer.step()
        wait(sends)


def run_node(rank: int, meeting: str, table: Path, batch: int, count: int, result: Any) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # Its polling threads otherwise preempt each other, which nearly halves its rate on few cores.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=ACTUATOR + 1)
    readings, labels = read_occupancy(table)
    rows = learnt_rows(len(labels), 1)
    steps = [torch.tensor(step) for step in batches(rows, 1, batch, WARM_UP_STEPS + count)]
    inputs = torch.tensor(standardised(readings, rows), dtype=torch.float32)
    targets = torch.tensor(labels[:, None], dtype=torch.float32)
    layer = torch.nn.Linear(8, 1) if rank == ACTUATOR else torch.nn.Linear(5, NEURONS_PER_NODE)
    optimizer = torch.optim.AdamW(layer.parameters(), 0.007, fused=True)
    for stretch in (steps[:WARM_UP_STEPS], steps[WARM_UP_STEPS:]):
        dist.barrier()
        start = time.perf_counter()
        if rank in SENSORS:
            sense(rank, inputs, stretch)
        else:
            compute(rank, targets, stretch, layer, optimizer)
        if rank == ACTUATOR:
            result.value = len(stretch) / (time.perf_counter() - start)
    dist.barrier()
    dist.destroy_process_group()


def steps_per_second(table: Path, batch: int, count: int) -> float:
    torch.optim.AdamW([torch.zeros(1)])  # its imports are slow, and the children inherit them
    context = multiprocessing.get_context("fork")
    result = context.Value("d")
    with tempfile.TemporaryDirectory() as folder:
        nodes = [
            context.Process(
                target=run_node, args=(rank, f"{folder}/meeting", table, batch, count, result)
            )
            for rank in range(ACTUATOR + 1)
        ]
        for node in nodes:
            node.start()
        for node in nodes:
            node.join()
    assert all(node.exitcode == 0 for node in nodes)
    return float(result.value)
