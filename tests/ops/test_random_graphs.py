"""Seeded graphs against ONNX's reference evaluator, whole and cut."""

import os

import pytest

from binding import ON_DEVICE, Model, Session
from helpers import assert_close
from random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLEAVE_TEST_SEEDS", "100"))))
def test_a_random_graph(seed, edge, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setenv("CLEAVE_ISA", "generic")
    graph = RandomGraph(seed)
    outputs = graph.steps[3], graph.steps[-1]
    model, expected = Model(graph.save(*outputs)), [graph.values[name] for name in outputs]
    assert_close(Session(model, 1 + seed % 2).run(graph.feed), expected)
    session = Session(model, 1, edge, [graph.pick(*graph.steps[:-1])])
    assert_close(session.run(graph.feed), expected)
    assert session.report.placement != ON_DEVICE
