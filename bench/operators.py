"""Runs ONNX's own node tests, and writes the operator table and their count into the manual."""

import re
import tempfile
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from binding import Array, CleaveError, Model, Session

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/operators.md"
BEGIN, END = "<!-- Written by bench/operators.py -->\n", "<!-- End of what it writes -->\n"

TYPES = {
    "ANY": "any",
    "NUMBERS": "floats, float64, integers",
    "REALS": "floats, float64",
    "FLOATS": "floats",
    "INTEGERS": "integers",
    "BYTES": "int8, uint8",
    "BOOLS": "bool",
}

# Why a case may be refused. Any other error is a fault.
REFUSALS = {
    "Cleave does not support": "use an operator that is left out",
    "type that Cleave supports": "use a type that is left out",
    "training mode|only for inference": "are in training mode",
    "does not run on|spatial axes|from opset 9": "use a form that is left out",
}


@dataclass
class Outcome:
    total: int = 0
    passed: int = 0
    refused: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    differing: dict[str, float] = field(default_factory=dict)  # the largest difference in each
    shown: set[str] = field(default_factory=set)  # the operators of the cases that pass


def operator_table() -> list[tuple[str, str, str]]:
    text = (ROOT / "src/ops/table.inc").read_text()
    return re.findall(r'^OPERATOR\((""|ML_DOMAIN), "(\w+)", \w+, (\w+)\)', text, re.MULTILINE)


def as_array(value: Any) -> Array:
    is_proto = isinstance(value, onnx.TensorProto)
    return np.asarray(onnx.numpy_helper.to_array(value) if is_proto else value)


def difference(case: Any, path: Path) -> float:
    """0 if the case passes, with the tolerances of ONNX's own runner."""
    onnx.save(case.model, path)
    session = Session(Model(path), 2)
    names = [value.name for value in case.model.graph.input]
    worst = 0.0
    for inputs, outputs in case.data_sets:
        actual = session.run({name: as_array(x) for name, x in zip(names, inputs, strict=True)})
        for ours, theirs in zip(actual, map(as_array, outputs), strict=True):
            if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
                return np.inf
            rtol = case.rtol
            if ours.dtype.name == "bfloat16":
                ours, theirs, rtol = ours.astype("f"), theirs.astype("f"), max(rtol, 2**-6)
            if not np.allclose(ours, theirs, rtol, case.atol, equal_nan=True):
                gaps = np.abs(ours.astype(np.float64) - theirs)
                worst = max(worst, np.inf if np.isnan(gaps).any() else gaps.max())
    return worst


def node_cases() -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(collect_testcases())


def run_suite() -> Outcome:
    outcome = Outcome()
    with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
        for case in node_cases():
            outcome.total += 1
            try:
                gap = difference(case, Path(folder) / "case.onnx")
            except CleaveError as error:
                reasons = [why for text, why in REFUSALS.items() if re.search(text, str(error))]
                if not reasons:
                    raise CleaveError(f"{case.name}: {error}") from error
                outcome.refused[reasons[0]] += 1
                continue
            if gap:
                outcome.differing[case.name] = gap
            else:
                outcome.passed += 1
                outcome.shown |= {node.op_type for node in case.model.graph.node}
    return outcome


def section(outcome: Outcome) -> str:
    table = operator_table()
    lines = ["| types of the first input | operators |", "| --- | --- |"]
    for key, types in TYPES.items():
        names = [name + "*" * (domain != '""') for domain, name, its in table if its == key]
        lines.append(f"| {types} | {', '.join(names)} |".replace("*", " (ml)"))
    known = {name for _, name, _ in table} | {"Constant"}
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    others = ", ".join(f"{count} {why}" for why, count in sorted(outcome.refused.items()))
    paragraphs = [
        f"That is {len(standard & known)} of the {len(standard)} standard operators, with "
        f"Constant. Left out: {', '.join(sorted(standard - known))}.",
        f"Of the {outcome.total} node tests of onnx {'.'.join(onnx.__version__.split('.')[:2])}, "
        f"{outcome.passed} pass ({outcome.passed / outcome.total:.1%}). Of the others, {others}, "
        f"and {len(outcome.differing)} differ.",
    ]
    return "\n\n".join(["\n".join(lines), *(fill(text, 100) for text in paragraphs)]) + "\n"


def page(outcome: Outcome) -> str:
    before, rest = PAGE.read_text().split(BEGIN)
    return f"{before}{BEGIN}\n{section(outcome)}\n{END}{rest.split(END)[1]}"


if __name__ == "__main__":
    result = run_suite()
    PAGE.write_text(page(result))
    print(f"{result.passed} of {result.total} pass. Differing: {result.differing}")
