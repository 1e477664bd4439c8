"""Each node on a host of its own, as a network namespace, through a partition."""

import os
import signal
import subprocess

import pytest
from fog_helpers import LONG_TABLE_ROWS, assert_same, decision, room, sqlite_rows, write_table

from fog_site import ROLES, wait_for


def ip(namespace, *commands):
    script = "\n".join(commands)
    subprocess.run(["ip", "-n", namespace, "-batch", "-"], input=script, text=True, check=True)


@pytest.fixture
def spread():
    """Gives a function that puts a network's nodes on one switch, and returns the switch."""
    made = []

    def add_host(name):
        made.append(f"cleave-{os.getpid()}-{name}")
        if subprocess.run(["sh", "-c", 'ip netns add "$0"', made[-1]], check=False).returncode:
            pytest.skip("needs the right to make network namespaces")
        return made[-1]

    def spread_out(site):
        switch = add_host("switch")
        # With the address of one of its ports, the switch would still hear that host when cut off.
        ip(switch, "link add hub address 02:00:00:00:00:01 type bridge")
        ip(switch, "address add 10.9.0.1/24 dev hub", "link set hub up")
        site.prefixes["operator"] = ("ip", "netns", "exec", switch)
        with site.editing() as topology:
            topology["cloud"]["address"] = "10.9.0.1:7500"
            for number, node in enumerate((n for role in ROLES for n in topology[role]), start=2):
                name, host = node["name"], add_host(node["name"])
                ip(switch, f"link add {name} master hub up type veth peer name eth0 netns {host}")
                ip(host, f"address add 10.9.0.{number}/24 dev eth0", "link set eth0 up")
                node["address"] = f"10.9.0.{number}:7500"
                site.prefixes[name] = ("ip", "netns", "exec", host)
        ip(switch, "link set lo up")
        return switch

    yield spread_out
    for namespace in made:
        subprocess.run(["sh", "-c", 'ip netns delete "$0"', namespace], check=False)


def test_a_partition_during_training_and_during_inference(spread):
    write_table(rows=LONG_TABLE_ROWS)
    calm, site = (room("--batch", 1, folder=name, epochs=10) for name in ("calm", "site"))
    calm.run("train", "room.csv", "--mode", "centralised")
    with site.editing() as topology:
        topology |= {"timeout_seconds": 0.8, "checkpoint_seconds": 0}
    switch = spread(site)
    with site:
        site.start_all("--train", "room.csv")
        wait_for((site.folder / "state/fog-2/checkpoint-b.json").exists)
        # The training waits for a frozen node, however long `ip` takes to start.
        site.processes["fog-2"].send_signal(signal.SIGSTOP)
        try:
            ip(switch, "link set fog-2 nomaster")
        finally:
            site.processes["fog-2"].send_signal(signal.SIGCONT)
        wait_for(lambda: "fog-2 is lost: it does not answer" in site.log("heater"))
        assert not list(site.folder.glob("state/*/weights-?.json"))
        ip(switch, "link set fog-2 master hub")
        site.feed("light", 300)
        site.feed("warmth", 10)
        decision(site, would="ON")
        assert_same(site.parameters(), calm.parameters())

        ip(switch, "link set warmth nomaster")
        decision(site, would="OFF", safe=True)
        ip(switch, "link set warmth master hub")
        decision(site, would="ON")


def test_readings_cross_a_partition_from_the_cloud_once(spread):
    def stored():
        rows = sqlite_rows(site, "SELECT value FROM readings ORDER BY number")
        return [value for (value,) in rows]

    site = room("--mode", "centralised")
    with site.editing() as topology:
        topology["timeout_seconds"] = 0.8
    switch = spread(site)
    site.prefixes["cloud"] = site.prefixes["operator"]
    with site:
        site.start("cloud")
        site.start("warmth")
        wait_for(lambda: site.status()["cloud"])
        site.feed("warmth", *range(100))
        wait_for(stored)
        ip(switch, "link set warmth nomaster")
        site.feed("warmth", *range(100, 200))
        wait_for(lambda: "warmth" in (site.status()["cloud"] or {}).get("absent", []))
        assert len(stored()) <= 100
        ip(switch, "link set warmth master hub")
        wait_for(lambda: site.status()["nodes"].get("warmth", {}).get("unsent") == 0)
        assert stored() == list(range(200))
