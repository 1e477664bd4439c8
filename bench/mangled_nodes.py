"""Runs ONNX's node tests with wrong shapes, types, indices and attributes.

Each must end in a result or an error. Use the sanitized build, as `make test-sanitized` does, so
that a stray access shows.
"""

import argparse
import contextlib
import os
import random
import signal
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from binding import Array, CleaveError, Model, Session
from operators import as_array, node_cases, operator_table

NUMBERS = [0, 1, 2, 3, 7, -1, -2, -9, 40, 2**31, -(2**31), 2**63 - 1, -(2**63)]
REALS = [0, -1, 0.3, 1e-30, 1e30, np.inf, -np.inf, np.nan]
SECONDS_EACH = 10


def mangled_array(array: Array, chance: random.Random) -> Array:
    shape, move = list(array.shape), chance.randrange(5)
    if move == 0:
        return array.astype(chance.choice(["f2", "f4", "f8", "i1", "u1", "i4", "i8", "?"]))
    if move <= 2 and array.size:
        array = array.copy()
        value = np.array(chance.choice(NUMBERS if array.dtype.kind in "iub" else REALS))
        array.flat[chance.randrange(array.size)] = value.astype(array.dtype)
        return array
    if move == 3 and shape:
        shape[chance.randrange(len(shape))] = chance.choice([0, 1, 2, 5, 17])
    else:
        shape = chance.choice([shape[1:], shape[:-1], [1, *shape], [*shape, 2], []])
    return np.resize(array, shape)


def mangle_node(node: onnx.NodeProto, chance: random.Random) -> None:
    names = chance.choice([node.input, node.output])
    if not node.attribute or chance.random() < 0.2:
        if names:
            names[chance.randrange(len(names))] = chance.choice(["", *names])
        return
    attribute = chance.choice(node.attribute)
    attribute.i, attribute.f = chance.choice(NUMBERS), chance.choice(REALS)
    if attribute.ints and chance.random() < 0.8:
        attribute.ints[chance.randrange(len(attribute.ints))] = attribute.i
    else:
        attribute.ints.append(1)


def try_case(case: Any, seed: str, path: Path) -> None:
    chance = random.Random(seed)
    model = onnx.load_from_string(case.model.SerializeToString())
    arrays = list(map(as_array, case.data_sets[0][0]))
    for _ in range(chance.choice([1, 1, 2, 3])):
        if arrays and chance.random() < 0.65:
            index = chance.randrange(len(arrays))
            arrays[index] = mangled_array(arrays[index], chance)
        else:
            mangle_node(chance.choice(model.graph.node), chance)
    feed = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
    for value in model.graph.input:
        kind = onnx.helper.np_dtype_to_tensor_dtype(feed[value.name].dtype)
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind, None))
    onnx.save(model, path)
    with contextlib.suppress(CleaveError):
        Session(Model(path), 1).run(feed)


def survives(case: Any, tries: int, path: Path) -> bool:
    if (child := os.fork()) == 0:
        for attempt in range(tries):
            signal.alarm(SECONDS_EACH)
            try_case(case, f"{case.name} {attempt}", path)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    tries = parser.parse_args().tries
    warnings.simplefilter("ignore")
    known = {name for _, name, _ in operator_table()}
    held = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
    cases = [
        case
        for case in node_cases()
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in known
        and all(value.type.tensor_type.elem_type in held for value in case.model.graph.input)
    ]
    with tempfile.TemporaryDirectory() as folder:
        failed = [case.name for case in cases if not survives(case, tries, Path(folder) / "m.onnx")]
    print(f"{len(cases) - len(failed)} of {len(cases)} cases survive.", *failed, sep="\n")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
