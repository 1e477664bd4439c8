"""ONNX's own node tests: a case is either refused as unsupported, or right."""

import pytest

import operators

# docs/operators.md explains these. They are held to the difference that they have.
DIFFERING = {"test_dft_inverse": 3e-6, "test_dft_inverse_opset19": 3e-6}
WITHOUT_CASES = {"RandomNormalLike"}  # see test_fast_forms.py


@pytest.fixture(scope="module")
def outcome():
    return operators.run_suite()


def test_what_runs_is_right(outcome):
    for name, difference in outcome.differing.items():
        assert difference <= DIFFERING.get(name, 0), name


def test_four_fifths_of_the_suite_pass(outcome):
    assert outcome.passed >= 0.8 * outcome.total


def test_every_standard_operator_of_the_table_has_passed(outcome):
    standard = {name for domain, name, _ in operators.operator_table() if domain == '""'}
    assert standard - outcome.shown == WITHOUT_CASES


def test_the_manual_is_current(outcome):
    assert operators.PAGE.read_text() == operators.page(outcome), "run bench/operators.py"
