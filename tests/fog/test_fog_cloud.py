"""Centralised mode, on SQLite and on a real PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from fog_helpers import (
    LONG_TABLE_ROWS,
    assert_same,
    decision,
    free_port,
    room,
    sqlite_rows,
    write_table,
)

from binding import COMMAND
from fog_site import wait_for
from helpers import refusal


class Sqlite:
    options = ()

    def rows(self, site, statement):
        return [tuple(map(str, row)) for row in sqlite_rows(site, statement)]

    def mishap(self):
        pass


class Postgres:
    """The server refuses to run as root."""

    def __init__(self, programs, folder):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.url = f"postgresql://cleave@127.0.0.1:{self.port}/postgres"
        self.options = ("--database", self.url)
        self.user = "nobody" if os.getuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--no-sync", "--no-locale", "--auth", "trust", "--username", "cleave")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def control(self, verb):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F"
        self.run("pg_ctl", "-l", "log", "-m", "fast", "-o", options, verb)

    def rows(self, site, statement):
        command = [self.programs / "psql", self.url, "-XAtc", statement]
        text = subprocess.check_output(command, text=True)
        return [tuple(line.split("|")) for line in text.splitlines()]

    def mishap(self):
        self.control("restart")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    if request.param == "sqlite":
        yield Sqlite()
        return
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("needs PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(found[-1].parent, folder)
        server.control("start")
        yield server
        server.control("stop")


def test_stores_trains_places_switches_and_rolls_back(database):
    def feed(first, last):
        site.feed("warmth", *(f"{number}.5" for number in range(first, last)))
        wait_for(
            lambda: (
                site.status()["nodes"].get("warmth", {}).get("reading", {}).get("value")
                == last - 0.5
            )
        )

    def versions():
        return {node["version"] for node in site.wait_until_all("running")["nodes"].values()}

    with room("--mode", "centralised", "--hidden", 8) as site:
        with site.editing() as topology:
            topology["fog"][0]["capacity"], topology["fog"][1]["capacity"] = 9, 3
        assert site.json("train", "room.csv", *database.options)["version"] == 1
        first = site.parameters()
        placed = (
            "SELECT node, first_neuron, neurons FROM placements WHERE node LIKE 'fog%' ORDER BY 1"
        )
        assert database.rows(site, placed) == [("fog-1", "0", "6"), ("fog-2", "6", "2")]
        assert len(database.rows(site, "SELECT name FROM devices")) == 5

        site.start_all("--train", "room.csv")
        site.feed("light", 300)
        feed(0, 50)
        decision(site, safe=False)
        site.kill("warmth")
        site.start("warmth", "--train", "room.csv")
        site.start("cloud", *database.options)
        feed(50, 5000)
        site.kill("cloud")
        site.start("cloud", *database.options)
        wait_for(lambda: site.status()["cloud"])
        database.mishap()
        feed(5000, 5100)
        wait_for(lambda: site.status()["nodes"]["warmth"]["unsent"] == 0)
        live = "SELECT value FROM readings WHERE node = 'warmth' AND time > 0 ORDER BY number"
        assert database.rows(site, live) == [(f"{number}.5",) for number in range(5100)]
        assert database.rows(site, "SELECT COUNT(*) FROM readings WHERE time = 0") == [("600",)]
        assert Path("site/state/warmth/readings.bin").stat().st_size < 16 * 4096

        assert site.json("retrain", "--seed", 2)["version"] == 2
        assert versions() == {2}
        assert (site.parameters()[0] != first[0]).all()
        assert "no version 9" in site.ask("rollback", "--version", 9).stderr
        site.run("rollback")
        site.kill("fog-1")
        shutil.rmtree("site/state/fog-1")
        site.start("fog-1")
        assert versions() == {1}
        assert_same(site.parameters(), first)
        assert site.json("retrain", "--steps", 1)["version"] == 3
        site.kill("fog-2")
        wait_for(lambda: site.status()["cloud"]["absent"] == ["fog-2"])
        command = [COMMAND, "fog", "rollback", "site"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as rolling_back:
            try:
                assert "waiting for fog-2" in rolling_back.stderr.readline()
                site.kill("cloud")
                site.start("fog-2")
                site.start("cloud", *database.options)
                assert rolling_back.wait(60) == 0
            finally:
                rolling_back.kill()
        assert versions() == {1}  # not the one that was rejected before
        assert "no earlier version" in site.ask("rollback").stderr
        site.stop("cloud")
    other = room(folder="other")
    place = database.options or ("--database", "site/state/cloud/cloud.sqlite")
    assert "belongs to another network" in refusal("cloud", other.folder, *place)


def test_a_run_outlives_the_cloud_and_nodes_switch_only_together():
    write_table(rows=LONG_TABLE_ROWS)
    calm, site = (
        room("--mode", "centralised", "--batch", 1, folder=name, epochs=250, patience=250)
        for name in ("calm", "site")
    )
    calm.run("train", "room.csv")
    with site:
        site.start_all("--train", "room.csv", "--idle")
        site.start("cloud")
        wait_for(lambda: (site.status()["cloud"] or {}).get("absent") == [])
        site.kill("fog-2")
        with subprocess.Popen([COMMAND, "fog", "retrain", "site"]) as retraining:
            try:
                wait_for(lambda: (site.status()["cloud"] or {}).get("training_epoch"))
                site.kill("cloud")
                assert sqlite_rows(site, "SELECT state FROM runs") == [("waiting",)]
                assert not sqlite_rows(site, "SELECT * FROM versions")
                site.start("cloud")
                wait_for(lambda: (site.status()["cloud"] or {}).get("version"))
                assert not list(Path("site/state").glob("*/weights-?.json"))
                site.start("fog-2")
                assert retraining.wait(60) == 0
            finally:
                retraining.kill()
        assert sqlite_rows(site, "SELECT state, version FROM runs") == [("trained", 1)]
        assert_same(site.parameters(), calm.parameters())


def test_trains_on_live_readings():
    with room("--mode", "centralised", epochs=40, rate=0.1) as site:
        with site.editing() as topology:
            topology["actuators"][0]["labels"] = {"from": "stdin"}
        site.start_all()
        site.start("cloud")
        wait_for(lambda: site.status()["cloud"])
        assert "needs 10 rows" in site.ask("retrain").stderr
        for minute in range(100):
            warmth = 10 + minute * 7 % 20
            for name, value in {
                "warmth": warmth,
                "light": minute % 3,
                "heater": int(warmth < 20),
            }.items():
                site.feed(name, f'{{"time": {1.7e9 + 60 * minute}, "{name}": {value}}}')
        wait_for(lambda: sqlite_rows(site, "SELECT COUNT(*) FROM readings") == [(300,)])
        assert site.json("retrain")["rows"] == 100
        site.stop("cloud")
        site.feed("light", 1)
        for warmth, command in [(12, "ON"), (28, "OFF")]:
            site.feed("warmth", warmth)
            decision(site, would=command, safe=False)


def test_a_database_url_is_not_repeated():
    room()
    for url in ("postgresql://me:secret@127.0.0.1:1/none", "postgresql://me:secret@[/"):
        status = 1 if url.endswith("none") else 2
        url = url.replace(":1/", f":{free_port()}/")
        assert "secret" not in refusal("cloud", "site", "--database", url, status=status)
