"""Sensors and actuators on a real Mosquitto."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from fog_helpers import cpu_seconds, decision, free_port, room, thermostat

from binding import BUILD
from fog_site import wait_for

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto")
COMMANDS = "cleave/heater/set"


class Broker:
    def __init__(self):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.client = ["-h", "127.0.0.1", "-p", str(self.port), "-q", "1"]
        self.processes = []

    def start(self, *settings):
        lines = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", "log_type all"]
        lines += ["user root"] * (os.getuid() == 0)
        Path("mosquitto.conf").write_text("\n".join([*lines, *settings, ""]))
        with Path("mosquitto.log").open("w") as log:
            self.processes.append(subprocess.Popen([MOSQUITTO, "-c", "mosquitto.conf"], stderr=log))
        wait_for(self.is_listening)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def log(self):
        return Path("mosquitto.log").read_text()

    def wait_for_subscribers(self, *names):
        wait_for(lambda: all(re.search(f"SUBACK to .*{name}\n", self.log()) for name in names))

    def watch(self):
        command = ["mosquitto_sub", *self.client, "-i", "watcher", "-t", COMMANDS]
        with Path("commands").open("w") as output:
            self.processes.append(subprocess.Popen(command, stdout=output))
        self.wait_for_subscribers("watcher")

    def wait_for_commands(self, *commands):
        wait_for(lambda: Path("commands").read_text().split() == list(commands), 30)

    def publish(self, topic, *messages, retain=False):
        lines = "".join(f"{m if isinstance(m, str) else json.dumps(m)}\n" for m in messages)
        how = ["-l"] if len(messages) > 1 else ["-m", lines.strip()]
        command = ["mosquitto_pub", *self.client, "-t", topic, *how, *["-r"] * retain]
        subprocess.run(command, input=lines, text=True, check=True)

    def stop(self):
        while self.processes:
            self.processes[-1].kill()
            self.processes.pop().wait()


@pytest.fixture
def broker():
    broker = Broker()
    yield broker
    broker.stop()


def test_commands_are_never_retained_or_sent_late(broker):
    with thermostat("--broker", broker.address, repeat_seconds=0) as site:
        broker.start()
        broker.watch()
        site.run("arm")
        site.start_all()
        broker.wait_for_subscribers("warmth", "light", "heater")
        broker.publish("cleave/light", "300")
        broker.publish("cleave/warmth", "15")
        broker.wait_for_commands("OFF", "ON")
        site.kill("heater")
        broker.wait_for_commands("OFF", "ON", "OFF")
        site.start("heater")
        wait_for(lambda: Path("commands").read_text().split()[3:][-1:] == ["ON"])
        assert all(", r0," in line for line in broker.log().splitlines() if "PUBLISH from" in line)

        broker.stop()
        site.kill("fog-1")
        decision(site, command="OFF")
        broker.start()
        wait_for(lambda: "PUBLISH from" in broker.log())
        broker.wait_for_subscribers("warmth")
        (published,) = [line for line in broker.log().splitlines() if "PUBLISH from" in line]
        assert published.endswith(f"'{COMMANDS}', ... (3 bytes))")


def test_reads_what_devices_send_and_knows_an_old_reading(broker):
    def reading(name):
        return site.status()["nodes"][name]["reading"]

    def zigbee(light, seconds_ago):
        time = datetime.now(timezone(timedelta(hours=2))) - timedelta(seconds=seconds_ago)
        return {"illuminance": light, "linkquality": 90, "last_seen": time.isoformat()}

    def tasmota(warmth):
        return {
            "Time": datetime.now().isoformat(timespec="seconds"),
            "AM2301": {"Temperature": warmth},
        }

    with thermostat("--broker", broker.address) as site:
        with site.editing() as topology:
            topology["sensors"][0]["source"] |= {"path": "AM2301.Temperature"}
            topology["sensors"][1]["source"] |= {"path": "illuminance"}
        broker.start()
        broker.watch()
        broker.publish("cleave/warmth", "10", retain=True)
        broker.publish("cleave/light", zigbee(100, 3600), retain=True)
        site.start_all()
        broker.wait_for_subscribers("warmth", "light", "heater")
        site.wait_until_all("running")
        assert wait_for(lambda: reading("light")["age_seconds"]) == pytest.approx(3600, abs=60)
        assert reading("warmth")["value"] is None

        broker.publish("cleave/warmth", tasmota(15))
        assert decision(site, reason="light has no fresh reading")["would"] == "OFF"
        broker.publish("cleave/light", zigbee(200, 100))
        decision(site, would="ON")
        stale = {"illuminance": 7, "last_seen": 1000 * int(datetime.now(UTC).timestamp() - 300)}
        broker.publish("cleave/light", "")
        junk = ("nan", "None", "null", "unavailable", {"illuminance": None}, {"battery": 9})
        broker.publish("cleave/light", zigbee(5, 200), stale, *junk)
        broker.publish("cleave/warmth", "25.0")
        decision(site, would="OFF", safe=False)
        assert reading("light")["value"] == 200
        assert reading("light")["age_seconds"] >= 100
    assert Path("commands").read_text() == ""


def run(command, *more):
    subprocess.run([*command.split(), *more], check=True, capture_output=True)


def certify(names):
    run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
        f" -out ca.pem -subj /CN=broker -addext subjectAltName={names}"
    )


def test_a_slow_name_server_does_not_stall_a_node(broker, monkeypatch):
    certify("DNS:localhost,IP:127.0.0.1")
    run("gcc -D_GNU_SOURCE -shared -fPIC -o slow.so", Path(__file__).with_name("slow_names.c"))
    with thermostat("--broker", f"localhost:{broker.port}", repeat_seconds=0) as site:
        with site.editing() as topology:
            topology["broker"]["ca_file"] = "../ca.pem"
            topology["timeout_seconds"] = 5
        broker.start("certfile ca.pem", "keyfile key.pem")
        broker.client += ["--cafile", "ca.pem"]
        broker.watch()
        site.prefixes["heater"] = ("env", "LD_PRELOAD=./slow.so")
        monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0")
        Path("hold").touch()
        try:
            site.start("heater")
            wait_for(lambda: "heater" in site.status()["nodes"], 20)
            site.run("arm")
            assert "heater" not in broker.log().replace(COMMANDS, "")
        finally:
            Path("hold").unlink()
        broker.wait_for_commands("OFF")
        site.kill("heater")
        broker.wait_for_commands("OFF", "OFF")  # the will, though it was armed while dialling


def test_says_what_is_wrong_with_tls_and_does_not_spin(broker):
    certify("DNS:another.test")
    with room("--broker", broker.address) as site:
        with site.editing() as topology:
            topology["broker"]["ca_file"] = "ca.pem"
        assert "cannot read site/ca.pem" in site.ask("node", "--name", "warmth").stderr
        shutil.copy("ca.pem", "site")
        site.start("warmth")
        wait_for(lambda: "no broker" in site.log("warmth"))
        time.sleep(1)
        assert cpu_seconds(site.processes["warmth"]) < 0.7
        broker.start("certfile ca.pem", "keyfile key.pem")
        site.start("light")
        wait_for(lambda: "host name verification failed" in site.log("light"), 20)


def test_logs_in_over_tls(broker):
    certify("IP:127.0.0.1")
    run("mosquitto_passwd -b -c passwords node secret")
    with room("--broker", broker.address) as site:
        with site.editing() as topology:
            login = {"username": "node", "password_file": "../password", "ca_file": "../ca.pem"}
            topology["broker"] |= login
        broker.start("certfile ca.pem", "keyfile key.pem", "password_file passwords")
        Path("password").write_text("secret\n")
        site.start("warmth")
        broker.wait_for_subscribers("warmth")
        broker.client += ["--cafile", "ca.pem"]
        broker.publish("cleave/warmth", "21.5")
        wait_for(lambda: site.status()["nodes"]["warmth"]["reading"]["value"] == 21.5)
        if BUILD.name != "sanitized":
            report = Path(f"/proc/{site.processes['warmth'].pid}/status").read_text()
            assert 1024 * int(re.findall(r"VmHWM:\s*(\d+)", report)[0]) < 15e6
        Path("password").write_text("guess\n")
        site.start("light")
        wait_for(lambda: "not authorised" in site.log("light"))


def test_trains_on_readings_and_labels_that_it_recorded(broker):
    with room("--broker", broker.address, epochs=40, rate=0.1) as site:
        with site.editing() as topology:
            topology["record"] = True
        broker.start()
        site.start_all()
        broker.wait_for_subscribers("warmth", "light", "heater")
        now = time.time()
        minutes = [(now - 60 * (100 - i), 10 + i * 7 % 20) for i in range(100)]
        broker.publish("cleave/warmth", *({"time": t + 2, "warmth": w} for t, w in minutes))
        broker.publish("cleave/light", *({"time": t, "light": w % 3} for t, w in minutes[::5]))
        broker.publish("cleave/heater/label", *({"time": t, "heater": w < 20} for t, w in minutes))
        for name in ("warmth", "heater"):
            journal = site.folder / "state" / name / "readings.bin"
            wait_for(lambda journal=journal: journal.stat().st_size == 32 + 16 * 100)
        site.stop("warmth", "light", "heater")
        site.start_all("--train", "recorded")
        assert site.wait_until_all("running")["nodes"]["heater"]["result"]["rows"] == 100
        site.stop()
        Path("test.csv").write_text("warmth,light,heater\n12,1,1\n17,0,1\n22,1,0\n28,2,0\n")
        assert site.json("eval", "test.csv")["accuracy"] == 1


def test_a_device_that_was_away_gets_the_command_in_force(broker):
    with thermostat("--broker", broker.address, repeat_seconds=0.1) as site:
        broker.start()
        site.run("arm")
        site.start("heater")
        wait_for(lambda: "PUBLISH from" in broker.log())
        broker.watch()
        wait_for(lambda: Path("commands").read_text().split()[:2] == ["OFF", "OFF"], 30)
        site.run("disarm")
        site.run("arm")
        broker.stop()
        wait_for(lambda: "NOT DELIVERED: there is no connection" in site.ask("status").stdout)
        site.kill("heater")


def test_a_retained_reading_from_the_future_is_refused(broker):
    with room("--broker", broker.address.replace("127.0.0.1", "localhost")) as site:
        broker.start()
        broker.publish("cleave/warmth", {"time": time.time() + 3600, "warmth": 15}, retain=True)
        site.start("warmth")
        wait_for(lambda: "in the future" in site.log("warmth"), 30)
        assert site.status()["nodes"]["warmth"]["reading"]["value"] is None
