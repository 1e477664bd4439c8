import csv
import signal
import subprocess
import time
from html.parser import HTMLParser
from pathlib import Path

import pytest

from binding import COMMAND
from helpers import DEMO_CUT, DEMO_IMAGE, DEMO_MODEL, Builder, cleave, cleave_json, machine, refusal

FAMILIES = ["LR", "RANSAC", "KRR", "KNN", "DT", "SVM", "RF", "AdaBoost", "GBRT", "ANN"]


def plan(*flags, model=DEMO_MODEL):
    return cleave_json("plan", model, *flags)[0]


def weak_device():
    return "--profile", machine("weak.json", 2e6), "--edge-profile", machine("strong.json", 2e9)


def test_without_a_link_all_is_local():
    result = plan()
    assert (result["placement"], result["profiled"], len(result["candidates"])) == (
        "device",
        False,
        1,
    )
    assert result["predicted_ms"] == pytest.approx(
        sum(layer["device_ms"] for layer in result["layers"])
    )
    assert result["predicted_ms"] > 0


def test_a_candidate_costs_its_three_times():
    result = plan(*weak_device(), "--uplink", "8Mbit", "--rtt", "20ms")
    remote = next(candidate for candidate in result["candidates"] if candidate["cut"] == "edge")
    assert remote["link_ms"] == pytest.approx(20 + (4 * 28 * 28 + 40) / 1e3)
    for candidate in result["candidates"]:
        assert candidate["predicted_ms"] == pytest.approx(
            sum(candidate[f"{part}_ms"] for part in ("device", "link", "edge"))
        )
        assert candidate["predicted_ms"] >= result["predicted_ms"] - 1e-6
    assert (result["placement"], plan(*weak_device(), "--uplink", "1kbit")["placement"]) == (
        "edge",
        "device",
    )


def test_the_plans_cuts_can_be_pinned(edge):
    result = plan(DEMO_IMAGE, *weak_device(), "--uplink", "10Mbit", "--keep-input-local")
    assert result["placement"] == "split"
    assert [layer["place"] for layer in result["layers"][:4]] == ["device"] * 4
    flags = [word for cut in result["cuts"] for word in ("--cut", cut)]
    assert (
        cleave_json("run", DEMO_MODEL, DEMO_IMAGE, "--edge", edge, *flags)[0]["placement"]
        == "split"
    )


def test_objectives_and_limits_change_the_plan():
    flags = (*weak_device(), "--uplink", "10Mbit")
    assert plan(*flags, "--data-budget", "1KB")["placement"] == "device"
    assert plan(*flags, "--objective", "energy", "--radio", "wifi")["placement"] == "edge"
    assert plan(*flags, "--objective", "energy", "--radio", "lte")["placement"] == "device"
    assert "as modelled" in cleave("plan", DEMO_MODEL, *flags, "--objective", "energy").stdout
    assert (
        0
        < plan(*weak_device(), "--uplink", "50kbit", "--objective", "throughput")["local_share"]
        < 1
    )
    assert plan("--uplink", "1kbit", "--memory", "100KB")["device_memory"] <= 100_000
    assert "memory" in refusal("plan", DEMO_MODEL, "--memory", "1KB")


@pytest.mark.parametrize(
    "flags",
    [
        ["--uplink", "10"],
        ["--uplink", "-1Mbit"],
        ["--rtt", "20ms"],
        ["--objective", "speed"],
        ["--radio", "5g"],
        ["--power", "3"],
        ["--deadline", "soon"],
        ["--cut", DEMO_CUT],
    ],
)
def test_wrong_usage(flags):
    assert refusal("plan", DEMO_MODEL, *flags, status=2)


def test_it_measures_a_real_link(edge):
    result = plan("--edge", edge)
    assert result["link"]["uplink_mbit"] > 0
    assert DEMO_CUT in [candidate["cut"] for candidate in result["candidates"]]


def test_the_page_is_self_contained_and_names_stay_text():
    name = "<script src='//example.com'>&"
    b = Builder()
    model = b.save(b.conv(b.conv(b.input("x", [1, 8, 32, 32]), 8, 2, name=name), 2, 64, 3))
    cleave("plan", model, *weak_device(), "--uplink", "10Mbit", "--html", "plan.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(Path("plan.html").read_text())
    assert (tags.count("svg"), tags.count("circle")) == (2, 2)
    assert not {"script", "src", "href"} & set(tags)
    assert name in texts


def test_compare(edge):
    rows = cleave_json("compare", DEMO_MODEL, DEMO_IMAGE, "--edge", edge, "--runs", 3)
    assert [(row["name"], row["offloaded"]) for row in rows[:3]] == [
        ("local", 0),
        ("remote", 1),
        ("best split", 1),
    ]
    assert all(row["agreement"] == 1 and row["difference"] < 1e-4 for row in rows)


def networks_in(table):
    lines = table.read_text().splitlines() if table.exists() else []
    return {row["network"] for row in csv.DictReader(lines)}


def test_a_profile_resumes_after_a_kill_and_is_found_by_itself():
    table = Path("cache/cleave/profiles/profile.json.samples.csv")
    with subprocess.Popen([COMMAND, "profile"], stderr=subprocess.DEVNULL) as process:
        while len(networks_in(table)) < 7 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    kept = table.read_text().splitlines()[:-1]
    table.write_text("\n".join(kept) + "\n1,half a ro")

    result = cleave("profile", "--time", "1ms", "--csv", "samples.csv")
    assert f"keeping {len(kept) - 1} samples" in result.stderr
    assert result.stdout.splitlines()[0].split()[-11:-1] == FAMILIES
    rows = list(csv.DictReader(Path("samples.csv").read_text().splitlines()))
    assert len(rows) == len(kept) - 1
    assert {row["state"] for row in rows} > {"idle"}
    assert plan()["profiled"]

    profile = table.with_name("profile.json")
    profile.write_text(profile.read_text()[:-100])
    assert not plan()["profiled"]
    assert "truncated" in refusal("plan", DEMO_MODEL, "--profile", profile)


def test_no_output_replaces_an_input():
    Path("in.png").write_bytes(DEMO_IMAGE.read_bytes())
    for source in ("in.png", "."):
        assert "overwrite" in refusal("plan", DEMO_MODEL, source, "--html", "./in.png", status=2)
    assert "overwrite" in refusal("profile", "--output", "a.json", "--csv", "a.json", status=2)
    assert "folder" in refusal("profile", "--output", ".", status=2)
    assert Path("in.png").read_bytes() == DEMO_IMAGE.read_bytes()


def test_a_profile_with_an_impossible_tile_is_refused():
    path = Path(machine("odd.json", 2e9))
    path.write_text(path.read_text().replace("[4, 6, 16, 13]", "[16, 6, 16, 4096]"))
    assert "does not describe a machine" in refusal("plan", DEMO_MODEL, "--profile", path)
