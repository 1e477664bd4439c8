import os

import pytest

from binding import command_json, serving
from helpers import DEMO_MODEL
from serving_helpers import fast_serving

# These are for Python, which leaks. The commands that it starts are checked for leaks.
os.environ.pop("LD_PRELOAD", None)
os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = "exitcode=99"


def pytest_itemcollected(item):
    if "slow_device" in item.fixturenames:
        item.add_marker("alone")


@pytest.fixture(scope="session")
def edge(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store")) as server:
        yield server.url
    assert server.process.returncode == 0


@pytest.fixture(scope="session")
def fast_edge(tmp_path_factory):
    with fast_serving(tmp_path_factory.mktemp("store")) as server:
        yield server.url


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def slow_device(monkeypatch):
    """Gives this process, and those that it starts, the slowest kernels."""
    if command_json("inspect", DEMO_MODEL)["isa"] in ("generic", "neon"):
        pytest.skip("the server would be no faster")
    monkeypatch.setenv("CLEAVE_ISA", "generic")
