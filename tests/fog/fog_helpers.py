"""Small tables and networks whose right answers are known."""

import os
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from binding import BUILD
from fog_site import Site, wait_for
from helpers import Builder

# Enough for a training to be interrupted. A sanitized build takes as long over fewer.
LONG_TABLE_ROWS = 100 if BUILD.name == "sanitized" else 500


def write_table(path="room.csv", rows=200, seed=0):
    random = np.random.default_rng(seed)
    warmth = random.normal(20, 3, rows).round(2)
    light = random.uniform(0, 800, rows).round(1)
    columns = {
        "warmth": warmth,
        "light": light,
        "heater": (warmth + random.normal(0, 1, rows) < 20).astype(int),
        "fan": np.array(["calm", "fast", "slow"])[np.digitize(light + 20 * warmth, [650, 950])],
        "power": (3 * warmth - light / 50).round(3),
    }
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path(path).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return columns


def room(*options, folder="site", target="heater", **training):
    """Two sensors, two fog nodes and an actuator, over room.csv."""
    if not Path("room.csv").exists():
        write_table()
    sizes = ("--inputs", "warmth,light", "--hidden", 4, "--fog-nodes", 2)
    site = Site.create(folder, "room.csv", "--target", target, *sizes, *options)
    with site.editing() as topology:
        topology["training"] |= {"epochs": 12, **training}
        topology["timeout_seconds"] = 20
        topology["actuators"][0]["action"]["min_switch_seconds"] = 0
    return site


def thermostat(*options, warmth=None, **action):
    """The heater's chance is 0.5 at 20 degrees, 0.6 at 19.8 and 0.4  at 20.2, in any light."""
    site = room(*options)
    with site.editing() as topology:
        topology["sensors"][0] |= warmth or {}
        topology["actuators"][0]["action"] |= action
    net = Builder()

    def floats(*numbers):
        return net.constant(np.array(numbers, np.float32))

    centred = net.op("Sub", net.input("x", ["n", 2]), floats(20, 400))
    hidden = net.op("Sigmoid", net.op("MatMul", centred, floats([-1] * 4, [0] * 4)))
    site.run("import", net.save(net.op("Gemm", hidden, floats(*[[2]] * 4), floats(-4))))
    return site


def heater_chance(warmth):
    return 1 / (1 + np.exp(4 - 8 / (1 + np.exp(warmth - 20))))


def decision(site, **wanted):
    """Waits until the heater's latest decision has these members."""

    def check():
        latest = (site.decisions("heater") or [{}])[-1]
        return latest if all(latest.get(key) == value for key, value in wanted.items()) else None

    return wait_for(check, 30)


def cpu_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def sqlite_rows(site, statement):
    with closing(sqlite3.connect(site.folder / "state/cloud/cloud.sqlite", timeout=20)) as database:
        return database.execute(statement).fetchall()


def assert_same(ours, theirs, tolerance=0):
    for left, right in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(left, right, rtol=0, atol=tolerance)
