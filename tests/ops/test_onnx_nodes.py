"""ONNX's own node tests: a case is either refused as unsupported, or right."""

import re

import pytest

import operators

# docs/operators.md explains each. They are held to the difference that they have.
DIFFERING = {
    r"test_logsoftmax_small_log_probability_.*_expanded.*": 4e-8,
    r"test_dft_inverse(_opset19)?": 3e-6,
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": 0.2,
}


@pytest.fixture(scope="module")
def outcome():
    return operators.run_suite()


def test_what_runs_is_right(outcome):
    for name, difference in outcome.differing.items():
        allowed = [most for pattern, most in DIFFERING.items() if re.fullmatch(pattern, name)]
        assert difference <= max(allowed, default=0), name


def test_four_fifths_of_the_suite_pass(outcome):
    assert outcome.passed >= 0.8 * outcome.total


def test_every_standard_operator_of_the_table_has_passed(outcome):
    assert {
        name for domain, name, _ in operators.operator_table() if domain == '""'
    } <= outcome.shown


def test_the_manual_is_current(outcome):
    assert operators.PAGE.read_text() == operators.page(outcome), "run bench/operators.py"
