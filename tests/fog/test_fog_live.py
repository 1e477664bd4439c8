"""Running on live readings: what an actuator does, and when it takes its safe state."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from fog_helpers import cpu_seconds, decision, heater_chance, room, thermostat, write_table

from binding import COMMAND
from fog_site import Site, wait_for
from helpers import cleave, expected_outputs


def start_cold(site):
    site.start_all()
    site.feed("light", 300)
    site.feed("warmth", 15)
    return decision(site, safe=False)


def sense(site, warmth):
    site.feed("warmth", warmth)
    chance = heater_chance(warmth)
    return decision(site, probability=pytest.approx(max(chance, 1 - chance), abs=1e-5))


def test_watches_until_armed_and_keeps_to_its_hysteresis():
    program = ["sh", "-c", 'echo "$1" >> commands', "sh"]
    commands = ["off; touch hacked", "$(on)"]

    def sent(*wanted):
        text = "".join(f"{commands[index]}\n" for index in wanted)
        return wait_for(lambda: Path("commands").exists() and Path("commands").read_text() == text)

    with thermostat(to="program", program=program, commands=commands, safe=commands[0]) as site:
        assert start_cold(site)["would"] == commands[1]
        assert site.decisions("heater")[0]["reason"] == "it has just started"
        sense(site, 25)
        assert not Path("commands").exists()
        site.run("arm")
        sent(0)
        for warmth, index in [(19.9, 0), (19.7, 1), (20.15, 1)]:
            assert sense(site, warmth)["command"] == commands[index]
        sent(0, 1)
        site.stop("heater")
        sent(0, 1, 0)
        site.start("heater")
        assert decision(site, safe=False)["command"] == commands[0]
        sent(0, 1, 0, 0)
        sense(site, 15)
        sent(0, 1, 0, 0, 1)
        site.run("disarm")
        sent(0, 1, 0, 0, 1, 0)
        assert sense(site, 14)["would"] == commands[1]
    sent(0, 1, 0, 0, 1, 0)


def test_a_switch_waits_its_time_but_the_safe_state_does_not():
    with thermostat(min_switch_seconds=0.5) as site:
        start = time.monotonic()
        start_cold(site)
        decision(site, would="ON")
        site.feed("warmth", 25)
        decision(site, would="OFF")
        assert time.monotonic() - start >= 1
    with site.editing() as topology:
        topology["actuators"][0]["action"] |= {"min_switch_seconds": 3600, "safe": "ON"}
    with site:
        start_cold(site)
        assert sense(site, 25)["would"] == "ON"


def test_a_silent_sensor_does_not_leave_the_heater_on():
    with thermostat(warmth={"max_age_seconds": 0.3}) as site:
        site.start_all()
        site.feed("light", 300)
        decision(site, safe=True)

        def is_on():
            site.feed("warmth", 15)
            return site.decisions("heater")[-1]["would"] == "ON"

        wait_for(is_on)

        def is_off_despite_chatter():
            site.feed("warmth", "nan", "None", "null", "unavailable", "", '{"warmth": null}', "hot")
            site.feed("light", 301)
            return site.decisions("heater")[-1]["would"] == "OFF"

        wait_for(is_off_despite_chatter)
        assert decision(site, safe=True)["reason"] == "warmth has no fresh reading"
        reading = site.status()["nodes"]["warmth"]["reading"]
        assert (reading["value"], reading["stale"]) == (15, True)
        assert site.log("warmth").count("'hot' is not a number") == 1


@pytest.mark.parametrize(("policy", "stand_in"), [("hold", 15), ("mean", 20)])
def test_a_missing_reading_follows_its_policy(policy, stand_in):
    with thermostat(warmth={"max_age_seconds": 0.1, "when_missing": policy}) as site:
        start_cold(site)
        wait_for(lambda: site.status()["nodes"]["warmth"]["reading"]["stale"])
        site.feed("light", 1)
        decision(site, probability=pytest.approx(heater_chance(stand_in), abs=1e-5))


def test_a_lost_node_is_named_and_the_network_heals():
    with thermostat() as site:
        with site.editing() as topology:
            topology["fog"][1]["address"] = topology["fog"][1]["address"].replace(
                "127.0.0.1", "localhost"
            )
        start_cold(site)
        site.kill("fog-2")
        assert decision(site, safe=True, reason="fog-2 is lost")["would"] == "OFF"
        status = site.ask("status")
        assert status.returncode == 1
        assert "missing: fog-2\n" in status.stderr
        assert [line.split()[1] for line in status.stdout.splitlines() if "MISSING" in line] == [
            "fog-2"
        ]
        site.start("fog-2")
        decision(site, would="ON")
        site.kill("light")
        decision(site, safe=True, would="OFF")
        site.start("light")
        site.feed("light", 5)
        decision(site, would="ON")
        assert "is already running" in site.ask("node", "--name", "light").stderr
        site.stop("heater")
        last = json.loads(Path("site/state/heater/last.json").read_text())
        assert last["inputs"] == pytest.approx([1 / (1 + np.exp(-5))] * 4)


def test_a_slow_node_is_waited_for_and_nothing_spins():
    def busy_seconds():
        return sum(map(cpu_seconds, site.processes.values()))

    with thermostat() as site:
        start_cold(site)
        count = len(site.decisions("heater"))
        site.processes["fog-2"].send_signal(signal.SIGSTOP)
        site.feed("warmth", 25)
        before = busy_seconds()
        time.sleep(0.3)
        spent = busy_seconds() - before
        site.processes["fog-2"].send_signal(signal.SIGCONT)
        decision(site, would="OFF")
        assert spent < 0.1
        assert not any(each["safe"] for each in site.decisions("heater")[count:])


def test_strangers_are_turned_away():
    with thermostat() as site:
        start_cold(site)
        shutil.copytree("site", "thief")
        cleave("fog", "keys", "thief")
        assert "do not hold the same key" in cleave("fog", "status", "thief", status=1).stdout
        cleave("fog", "arm", "thief", status=1)
        host, port = site.topology["actuators"][0]["address"].split(":")
        with socket.create_connection((host, int(port))) as stranger:
            stranger.sendall(b'J{"type": "arm", "armed": true}' * 10)
            assert b"phase" not in stranger.recv(1000)
        assert not sense(site, 25)["armed"]


def test_replays_tables_row_by_row_and_ignores_a_column_that_was_constant():
    table = write_table(rows=60)
    rows = Path("room.csv").read_text().splitlines()
    Path("dark.csv").write_text(
        "\n".join(
            ["warmth,light,power", *(f"{r.split(',')[0]},0.1,{r.split(',')[4]}" for r in rows[1:])]
        )
    )
    with room(target="power") as site:
        site.run("train", "dark.csv")
        with site.editing() as topology:
            for sensor in topology["sensors"]:
                sensor["source"] = {"from": "csv", "file": "../room.csv", "period": 0}
        assert 'no "safe" command' in site.ask("arm").stderr
        site.start_all()
        wait_for(lambda: sum("value" in each for each in site.decisions("power")) == 60)
    readings = np.column_stack([table["warmth"], np.full(60, 0.1)]).astype(np.float32)
    (expected,) = expected_outputs(site.export(), {"readings": readings})
    values = [each["value"] for each in site.decisions("power") if "value" in each]
    assert values == pytest.approx(expected[:, 0], abs=1e-3)
    assert site.log("light").count("'light' was always 0.1 in training") == 1


def test_readings_that_race_never_mix_in_a_round():
    """Every answer must be that for some pair of readings, through two layers."""
    with room("--hidden", "4,4", target="power,heater", epochs=2) as site:
        site.run("train", "room.csv")
        pairs = np.array([[w, light] for w in (10, 30, 20) for light in (0, 800, 400)], np.float32)
        possible = expected_outputs(site.export(), {"readings": pairs})[0][:, 0]
        site.start_all()

        def values():
            return np.array([each["value"] for each in site.decisions("power") if "value" in each])

        def race():
            for turn in range(100):
                site.feed("warmth", (10, 30)[turn % 2])
                site.feed("light", (0, 800)[turn // 3 % 2])
                time.sleep(0.0002)
            return len(values()) > 200

        wait_for(race)
        site.feed("warmth", 20)
        site.feed("light", 400)
        wait_for(lambda: abs(values()[-1] - possible[-1]) < 1e-3)
    assert np.abs(values()[:, None] - possible).min(axis=1).max() < 1e-3


def relay():
    """An armed heater whose program keeps its last command, and fails while `broken` exists."""
    script = 'test ! -e broken && echo "$1" > next && mv next relay'
    site = thermostat(to="program", program=["sh", "-c", script, "sh"])
    site.run("arm")
    return site


def wait_for_relay(command):
    wait_for(lambda: Path("relay").exists() and Path("relay").read_text() == f"{command}\n", 30)


def test_a_hang_up_or_quit_leaves_the_safe_state():
    with relay() as site:
        site.prefixes["heater"] = ("env", "--default-signal=HUP")
        for number in (signal.SIGHUP, signal.SIGQUIT):
            start_cold(site)
            wait_for_relay("ON")
            site.processes["heater"].send_signal(number)
            assert site.processes["heater"].wait(30) == 0
            assert Path("relay").read_text() == "OFF\n"
            site.stop("heater")
        site.prefixes["heater"] = ("nohup",)
        start_cold(site)
        site.processes["heater"].send_signal(signal.SIGHUP)
        assert sense(site, 14)["command"] == "ON"


def test_a_stalled_reader_does_not_freeze_the_device():
    os.mkfifo("stalled")
    with Path("stalled").open("r+b", buffering=0) as pipe, relay() as site:
        os.set_blocking(pipe.fileno(), False)
        while pipe.write(bytes(4096)):
            pass
        site.prefixes["heater"] = ("sh", "-c", 'exec "$@" > stalled 2>&1', "sh")
        site.start_all()
        site.feed("light", 300)
        site.feed("warmth", 15)
        wait_for_relay("ON")
        site.kill("fog-1")
        wait_for_relay("OFF")


def test_an_undelivered_command_is_no_success():
    with relay() as site:
        start_cold(site)
        wait_for_relay("ON")
        Path("broken").touch()
        disarming = site.ask("disarm")
        assert disarming.returncode == 1
        assert "not delivered yet: sh: it failed" in disarming.stderr
        assert "NOT DELIVERED: sh: it failed" in site.run("status")
        with pytest.raises(RuntimeError, match=r"(?s)exited with 1.*was not delivered"):
            site.stop("heater")


@pytest.mark.parametrize("cause", ["disarm", "another shape"])
def test_an_actuator_that_was_disarmed_while_dead_sends_its_safe_command_once(cause):
    with relay() as site:
        start_cold(site)
        wait_for_relay("ON")
        site.kill("heater")
        if cause == "disarm":
            site.run("disarm")
        else:
            with site.editing() as topology:
                topology["activation"] = "tanh"
        site.start("heater")
        wait_for_relay("OFF")
        site.stop("heater")
        Path("relay").unlink()
        site.start("heater")
        assert not wait_for(lambda: site.status()["nodes"].get("heater"))["decision"]["armed"]
    assert not Path("relay").exists()


def recorded(name):
    path = Path("site/state", name, "readings.bin")
    return list(struct.iter_unpack("dd", path.read_bytes()[32:])) if path.exists() else []


@pytest.mark.parametrize("lead", [-10, 3600])
def test_the_order_of_readings_outlasts_a_restart_and_a_clock_that_is_ahead(lead):
    now = time.time()
    cold, warm, last = (
        json.dumps({"time": now + lead + i, "warmth": w}) for i, w in enumerate((15, 25, 26))
    )

    def wait_for_reading(value):
        wait_for(
            lambda: (
                site.status()["nodes"].get("warmth", {}).get("reading", {}).get("value") == value
            )
        )

    with room() as site:
        with site.editing() as topology:
            topology["record"] = True
        site.start("warmth")
        site.feed("warmth", cold, warm, cold)
        wait_for_reading(25)
        site.kill("warmth")
        site.start("warmth")
        site.feed("warmth", cold, warm, last)
        wait_for_reading(26)
    assert [value for _, value in recorded("warmth")] == [15, 25, 26]
    assert max(recorded("warmth"))[0] <= time.time()
    assert ("in the future" in site.log("warmth")) == (lead > 0)


def test_a_clock_that_is_set_back_is_followed_once_its_reading_is_stale():
    with thermostat(warmth={"max_age_seconds": 0.3}) as site:
        site.start("warmth")
        site.feed("warmth", json.dumps({"time": time.time() + 3600, "warmth": 15}))

        def follows():
            site.feed("warmth", json.dumps({"time": time.time(), "warmth": 25}))
            return site.status()["nodes"].get("warmth", {}).get("reading", {}).get("value") == 25

        assert wait_for(follows, 30)


def test_a_replay_records_each_row_once_beside_other_sources():
    warmth = write_table(rows=20)["warmth"].tolist()
    rows = Path("room.csv").read_text().splitlines(keepends=True)
    Path("day.csv").write_text("".join(rows[:6]))
    with thermostat(warmth={"source": {"from": "csv", "file": "../day.csv", "period": 0}}) as site:
        with site.editing() as topology:
            topology["record"] = True
            topology["actuators"][0]["labels"] = {"from": "csv", "file": "../room.csv"}
        site.start_all()
        wait_for(lambda: len(recorded("warmth")) == 5)
        site.feed("light", 300)

        def labels_are_ahead():
            site.feed("light", 300)
            return len(recorded("heater")) > 10

        wait_for(labels_are_ahead)
        site.kill("warmth")
        Path("day.csv").write_text("".join(rows))
        site.start("warmth")
        wait_for(lambda: recorded("warmth")[-1][1] == warmth[-1])
    assert [value for _, value in recorded("warmth")] == warmth


def test_a_comma_that_may_mark_thousands_is_refused():
    with room() as site:
        site.start("light")
        site.feed("light", "1,5", "1,013")
        wait_for(lambda: "may mark thousands or decimals" in site.log("light"), 30)
        assert site.status()["nodes"]["light"]["reading"]["value"] == 1.5


def test_the_mean_of_classes_is_their_shares_in_training():
    rows = (f"{'ab'[i % 10 == 0]},{i % 10}.5\n" for i in range(100))
    Path("doors.csv").write_text("door,power\n" + "".join(rows))
    with Site.create("site", "doors.csv", "--target", "power", "--fog-nodes", 1) as site:
        with site.editing() as topology:
            topology["sensors"][0]["when_missing"] = "mean"
        site.run("train", "doors.csv", "--steps", 1)
        site.start_all()
        wait_for(lambda: any("value" in each for each in site.decisions("power")))
    (stand_in,) = json.loads(Path("site/state/door/last.json").read_text())["outputs"]
    assert 0 < stand_in <= 10 / 80


def wait_for_warmth(site, value):
    def check():
        reading = site.status()["nodes"].get("warmth", {}).get("reading", {})
        return reading.get("value") == value and reading

    return wait_for(check, 20)


def test_a_key_in_another_case_and_a_clock_that_was_never_set():
    with room() as site:
        site.start("warmth")
        site.feed("warmth", '{"Warmth": 1, "last_seen": null}')
        wait_for_warmth(site, 1)
        site.feed("warmth", '{"Time": "1970-01-01T00:00:00", "warmth": 2}')
        wait_for(lambda: "dated 1970" in site.log("warmth"), 20)
        site.feed("warmth", '{"WARMTH": 3, "warmth": 4}')
        wait_for_warmth(site, 4)


@pytest.mark.parametrize("minutes_to_winter", [-30, 30])
def test_local_times_in_the_hour_that_occurs_twice(minutes_to_winter):
    now = datetime.now(UTC)
    change = now + timedelta(hours=1, minutes=minutes_to_winter)
    day = change.timetuple().tm_yday - 1
    zone = f"WIN0SUM,{(day + 180) % 365},{day}/{change:%H:%M:%S}"
    local = now + timedelta(hours=minutes_to_winter > 0, minutes=-2)
    with room() as site:
        site.prefixes["warmth"] = ("env", f"TZ={zone}")
        site.start("warmth")
        site.feed("warmth", json.dumps({"Time": f"{local:%Y-%m-%dT%H:%M:%S}", "warmth": 7}))
        assert wait_for_warmth(site, 7)["age_seconds"] == pytest.approx(120, abs=60)


def test_a_node_runs_without_the_smaller_program():
    room()
    shutil.copy(COMMAND, "cleave")
    subprocess.run(["./cleave", "fog", "train", "site", "room.csv", "--steps", "1"], check=True)
