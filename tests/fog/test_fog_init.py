"""From a CSV file to a topology, and what is refused on the way."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fog_helpers import assert_same, room

from fog_site import Site
from helpers import cleave, refusal


def init(text, *options, status=0):
    Path("table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return cleave("fog", "init", "table.csv", "--output", "site", *options, status=status)


def test_takes_readings_and_skips_the_rest():
    header = "No,Serial,When,Clock,Air temp [K],Kind,Fixed,Sparse,Cloud,Fault\n"
    rows = (
        f"{i},S{i},{i % 9 + 1}/3/2024,{i % 24}.00.00,{i * 7 % 13}.5,{'LMH'[i % 3]},4,"
        f"{i if i < 5 else -200},{i % 5},{['no', 'yes'][i % 2]}\n"
        for i in range(40)
    )
    result = init(header + "".join(rows), "--target", "fault", "--missing=-200")
    topology = Site("site").topology
    assert Site("site").names[:3] == ["air-temp-k", "kind", "cloud-2"]
    assert len(topology["sensors"]) == 3
    assert topology["sensors"][1]["classes"] == ["H", "L", "M"]
    assert topology["actuators"][0]["action"]["safe"] == "OFF"
    assert "Air temp [K]" in result.stdout
    for column in ("No", "Serial", "When", "Clock", "Fixed", "Sparse"):
        assert f"skipping '{column}'" in result.stderr
    assert "holds a network already" in init(header, "--target", "fault", status=1).stderr
    assert Site("site").topology == topology


def test_a_table_as_people_save_it_trains_alike():
    site = room("--fog-nodes", 1, epochs=1)
    header, *rows = Path("room.csv").read_text().splitlines()
    european = [row.replace(",", ";").replace(".", ",") + ";;" for row in [header.upper(), *rows]]
    tabbed = [row.replace(",", " \t") for row in [header, *rows[:9], "", header, *rows[9:]]]
    variants = [
        "\ufeff" + "\r\n".join(["Heater;;;;", ";;;;", *european, ";;;;;;", "Total;9;1;;3"]),
        "Log of 1 May, north wing\r" + "\r".join(tabbed),
        "\n".join([header, *(f'"{i}",{row}' for i, row in enumerate(rows)), "0,NaN,1,1,calm,1"]),
    ]
    site.run("train", "room.csv")
    expected = site.parameters()
    for text in variants:
        Path("saved.csv").write_bytes(text.encode())
        shutil.rmtree("site/state")
        site.run("train", "saved.csv")
        assert_same(site.parameters(), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("a,y\n", "no rows under its header"),
        ("a,b\n1,2\n", "no column 'y' among: a, b"),
        ("a,y\n1,0\n2,1\n1,0\nwarm,1\n", "line 5: 'warm' is not a number"),
        ("a,y\r\n1,0\r\n2,5,1\r\n", "line 3: it has 3 cells"),
        ('a,y\n"1,234",0\n999,1\n', "may mark thousands or decimals"),
        ("a;y\n1.234;0\n2,5;1\n", "mixes points and commas"),
        ("a;y\n1.234;0\n999;1\n", "a point in 'a' may mark thousands"),
        ("a,y\n1 23,0\n2,1\n3,0\n", "'1 23' is not a number"),
        ("a,y\n1,0\n2,0\n", "needs from 2 to 32 classes"),
        ("a,y\n1,0\n1,1\n", "no column is fit"),
        ("a,y\n1,0\n".encode("utf-16"), "not UTF-8"),
        ("°C,y\n1,0\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_names_what_is_wrong_with_a_table(text, cause):
    assert cause in init(text, "--target", "y", status=1).stderr
    assert not Path("site").exists()


def test_names_the_encoding_when_it_hides_the_target():
    Path("old.csv").write_text("Wärme;Lüfter\n20,5;an\n19;aus\n", encoding="cp1252")
    assert "not UTF-8" in refusal(
        "fog", "init", "old.csv", "--target", "Lüfter", "--output", "site"
    )


def test_a_pipe_is_refused_as_a_table():
    room()
    os.mkfifo("pipe.csv")
    assert "is a pipe" in refusal("fog", "train", "site", "pipe.csv")


def test_numbers_as_spreadsheets_spell_them():
    spellings = ["\u22121 234,5", "1\u00a0234\u202f567", "12'345", "0,25", "#DIV/0!"]
    plain = ["-1234,5", "1234567", "12345", "0,25", ""]
    results = []
    for cells in (spellings, plain):
        shutil.rmtree("site", ignore_errors=True)
        rows = (f"{cell};{i % 2}\n" for i, cell in enumerate(cells * 4))
        init("a;y\n" + "".join(rows), "--target", "y", "--fog-nodes", 1)
        assert Site("site").json("train", "table.csv", "--steps", 1)["rows"] == 16
        results.append(Site("site").export().read_bytes())
    assert results[0] == results[1]


def test_names_what_is_wrong_with_a_topology():
    site = room()
    original = (site.folder / "topology.json").read_text()
    for old, new, cause in [
        ('"format": 1', '"format": 2', "is in format 2"),
        ('"when_missing": "stop"', '"when_missing": "zero"', "not one of stop, hold, mean"),
        ('"capacity"', '"capacty"', "fog 'fog-1': there is no setting capacty"),
        ('"name": "light"', '"name": "../light"', "a name has letters"),
        ('"layer": 1', '"layer": 2', "layer by layer"),
        ('"from": "stdin"', '"from": "mqtt", "topic": "t"', 'there is no "broker"'),
        ('"ON"', f'"{"x" * 200}"', "a command may have 199 bytes"),
        ('"safe": "OFF"', f'"safe": "{"x" * 200}"', "a command may have 199 bytes"),
        ('"batch": 32', '"batch": 0', '"batch" must be from 1 to 1024'),
    ]:
        (site.folder / "topology.json").write_text(original.replace(old, new, 1))
        assert cause in refusal("fog", "status", "site")


def test_each_pair_of_neighbours_has_a_secret_key_of_its_own():
    site = room()
    files = {path.stem: path for path in (site.folder / "keys").iterdir()}
    keys = {name: json.loads(path.read_text())["keys"] for name, path in files.items()}
    assert set(keys["warmth"]) == {"fog-1", "fog-2", "cloud", "operator"}
    assert all(key == keys[peer][name] for name in keys for peer, key in keys[name].items())
    every = [key for own in keys.values() for key in own.values()]
    assert len(set(every)) == len(every) / 2
    assert {path.stat().st_mode & 0o777 for path in files.values()} == {0o600}


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_the_compose_file_is_valid_and_gives_each_node_only_its_own_keys():
    site = room("--mode", "centralised")

    def compose(*options):
        command = ["docker-compose", "--file", "site/compose.yaml", "config", *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    text = compose()
    assert text.count("TZ: ") > len(site.names)
    for name in [*site.names, "cloud"]:
        assert f"\n  {name}:\n" in text
        assert text.count(f"/fog/keys/{name}.json") == 1
        assert (site.folder / "state" / name).is_dir()


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("none none none low high", ["high", "low", "none"]),
        ("off off off low high", ["high", "low", "off"]),
        ("01 02 10 1 2", ["01", "02", "10"]),
    ],
)
def test_classes_keep_their_names(cells, classes):
    rows = (f"{i % 7},{cell}\n" for i, cell in enumerate(cells.split() * 4))
    init("a,y\n" + "".join(rows), "--target", "y", "--fog-nodes", 1)
    site = Site("site")
    assert site.topology["actuators"][0]["classes"] == classes
    assert site.json("train", "table.csv", "--steps", 1)["rows"] == 20


def test_training_names_a_link_that_never_comes_up():
    site = room()
    with site.editing() as topology:
        topology["timeout_seconds"] = 0.2
    path = site.folder / "keys/warmth.json"
    file = json.loads(path.read_text())
    file["keys"]["fog-2"] = file["keys"]["fog-1"]
    path.write_text(json.dumps(file))
    result = site.ask("train", "room.csv")
    assert result.returncode == 1
    assert re.search(r"no link (from \S+ )?to \S+: \w", result.stderr)


def test_new_keys_keep_an_edited_compose_file():
    site = room()
    path = site.folder / "compose.yaml"
    edited = path.read_text() + "# mine\n"
    path.write_text(edited)
    assert "compose.override.yaml" in site.ask("keys").stderr
    site.run("keys")
    assert [copy.read_text() for copy in site.folder.glob("compose.yaml.*")] == [edited]


def test_a_password_in_the_wrong_place_is_refused_and_not_repeated():
    for address in ("mqtt://me:secret@127.0.0.1:1883", "secret@127.0.0.1:1883"):
        result = init("a,y\n1,0\n2,1\n", "--target", "y", "--broker", address, status=1)
        assert "broker: the address must be" in result.stderr
        assert "secret" not in result.stderr
    room()
    assert "secret" not in refusal(
        "cloud", "site", "--database", "dbname=x password=secret", status=2
    )
    assert not list(Path().glob("dbname*"))
