"""Measures the chosen plan over models, link rates and device speeds, beside other candidates and
fixed policies. This process is the device. The link and the slow device are emulated."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import policies
from binding import Model, Session, command_json, serving
from shaping import Relay, shaped, slowed

POLICIES = ["ORT local", "ORT server", "Neurosurgeon", "DADS"]
WARM_UP, PHOTOS, FAST = 5, 7, 100_000

Rival = Callable[[bytes], object]


@dataclass
class Bench:
    path: Path
    calibration: Path
    profile: Path
    files: list[Path]
    relays: list[Relay]
    client: policies.Client

    def __post_init__(self) -> None:
        self.model = Model(self.path)
        self.photos = [file.read_bytes() for file in self.files]
        self.rules = policies.Rules(self.path, *(policies.network_ms(self.path, n) for n in (1, 2)))
        self.session("edge").run_image(self.photos[0])  # deploys every weight

    def set_rate(self, mbit: float) -> None:
        for relay in self.relays:
            relay.shape.mbit.value = mbit

    def session(self, cut: str, is_lossy: bool = False) -> Session:
        calibration = bytes(self.calibration) if is_lossy else None
        return Session(
            self.model,
            1,
            self.relays[0].url,
            [cut],
            profile=bytes(self.profile),
            calibration=calibration,
        )

    def candidates(self, share: float, mbit: float, *flags: object) -> list[str]:
        """The three that are predicted best; and all local and all remote, unless hopeless."""
        profile = json.loads(self.profile.read_text())
        profile["machine"]["hertz"] *= share
        with tempfile.NamedTemporaryFile("w") as slow:
            slow.write(json.dumps(profile))
            slow.flush()
            sides = ("--profile", slow.name, "--threads", 1, "--edge-profile", self.profile)
            link = ("--uplink", f"{mbit}Mbit", "--rtt", "20ms")
            plan = command_json("plan", self.path, self.files[0], *sides, *link, *flags)
        ranked = sorted(plan["candidates"], key=lambda candidate: candidate["predicted_ms"])
        hopeful = [c["cut"] for c in ranked if c["predicted_ms"] < 2 * ranked[0]["predicted_ms"]]
        return list(
            dict.fromkeys(
                ["device", *(cut for i, cut in enumerate(hopeful) if i < 3 or cut == "edge")]
            )
        )

    def time(self, rival: Rival, warm_up: int) -> float:
        """The mean over the same photos for all, back to back; of fewer if it is very slow."""
        for photo in self.photos[:warm_up]:
            rival(photo)
        times: list[float] = []
        while len(times) < len(self.photos) or sum(times) < 0.4:
            if len(times) == 3 and sum(times) > 3:
                return 1e3 * statistics.mean(times)
            start = time.perf_counter()
            rival(self.photos[len(times) % len(self.photos)])
            times.append(time.perf_counter() - start)
        each = [statistics.median(times[i :: len(self.photos)]) for i in range(len(self.photos))]
        return 1e3 * statistics.mean(each)

    def time_pinned(self, cut: str, share: float, is_lossy: bool) -> float:
        session = self.session(cut, is_lossy)
        session.run_image(self.photos[0])
        with slowed(share):
            return self.time(session.run_image, 2)

    def cell(self, share: float, mbit: float, known: dict[object, float]) -> dict[str, Any]:
        row: dict[str, Any] = {"model": self.path.stem, "share": share, "mbit": mbit}
        cuts = dict(
            zip(POLICIES, [(), policies.JPEG, *self.rules.choose(share, mbit, 20)], strict=True)
        )
        self.set_rate(FAST)
        for cut in cuts.values():
            self.client.run(self.path, cut, self.photos[0])
        self.set_rate(mbit)
        with slowed(share):
            for name, cut in cuts.items():
                key = (cut, mbit if cut else None)
                if key not in known:
                    known[key] = self.time(partial(self.client.run, self.path, cut), 0)
                row[name] = known[key]
        if "device" not in known:
            known["device"] = self.time_pinned("device", share, is_lossy=False)
        for mode, flags in (("exact", ()), ("lossy", ("--calibration", self.calibration))):
            with slowed(share):
                auto = self.session("auto", bool(flags))
                row[mode] = self.time(auto.run_image, WARM_UP)
                sent = [auto.report.cut, auto.report.codecs]
                row[f"{mode} plan"] = b" ".join(filter(None, sent)).decode() or "device"
                del auto
            row[f"{mode} candidates"] = {
                cut: known[cut] if cut == "device" else self.time_pinned(cut, share, bool(flags))
                for cut in self.candidates(share, mbit, *flags)
            }
        return row


def summarise(rows: list[dict[str, Any]]) -> None:
    def mean(value: Callable[[dict[str, Any]], float]) -> float:
        return statistics.geometric_mean(map(value, rows))

    held = {name: mean(lambda row, name=name: row[name]) for name in POLICIES}  # type: ignore[misc]
    print("\nGeometric means, ms: " + ", ".join(f"{name} {ms:.1f}" for name, ms in held.items()))
    engine = held["ORT local"] / mean(lambda row: row["exact candidates"]["device"])
    print(f"All local, Cleave is {engine:.2f}x ONNX Runtime with Pillow.")
    best_each = mean(lambda row: min(row[name] for name in POLICIES))
    for mode in ("exact", "lossy"):
        ours = statistics.geometric_mean(row[mode] for row in rows)
        close = sum(row[mode] <= 1.1 * min(row[f"{mode} candidates"].values()) for row in rows)
        print(
            f"{mode}: {ours:.1f} ms; within 10% of the best candidate in {close} of {len(rows)} "
            f"cells; {min(held.values()) / ours:.2f}x the best one policy; "
            f"{best_each / ours:.2f}x each cell's best."
        )


def describe(row: dict[str, Any]) -> str:
    cells = [
        row["model"],
        f"{row['share']:.0%}",
        f"{row['mbit']:g}",
        *(f"{row[name]:.0f}" for name in POLICIES),
    ]
    for mode in ("exact", "lossy"):
        cells += [
            f"{row[mode]:.0f}",
            f"{min(row[f'{mode} candidates'].values()):.0f}",
            row[f"{mode} plan"],
        ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", type=Path, nargs="+", help="each with NAME.calibration.json beside it"
    )
    parser.add_argument("--photos", type=Path, required=True, help="a folder of JPEG files")
    parser.add_argument("--profile", type=Path, required=True)
    parser.add_argument("--mbit", type=float, nargs="+", default=[1, 5, 20, 100, 1000])
    parser.add_argument("--shares", type=float, nargs="+", default=[0.25, 0.1])
    parser.add_argument("--output", type=Path, help="for every measurement, as JSON")
    arguments = parser.parse_args()
    by_size = sorted(arguments.photos.glob("*.jpg"), key=lambda file: file.stat().st_size)
    files = [by_size[len(by_size) * (2 * i + 1) // (2 * PHOTOS)] for i in (3, 0, 5, 2, 6, 1, 4)]
    titles = [
        "model",
        "CPU",
        "Mbit/s",
        *POLICIES,
        *(t for mode in ("exact", "lossy") for t in (mode, "best candidate", "plan")),
    ]
    print(f"| {' | '.join(titles)} |\n|{' --- |' * len(titles)}")
    rows = []
    with (
        tempfile.TemporaryDirectory() as store,
        serving(Path(store)) as server,
        policies.serving_onnx_runtime() as peer,
        shaped(server.url, FAST) as ours,
        shaped(peer, FAST) as theirs,
    ):
        client = policies.Client(theirs.url)
        for path in arguments.models:
            ours.shape.mbit.value = FAST
            bench = Bench(
                path,
                path.with_suffix(".calibration.json"),
                arguments.profile,
                files,
                [ours, theirs],
                client,
            )
            for share in arguments.shares:
                known: dict[object, float] = {}
                for mbit in arguments.mbit:
                    rows.append(bench.cell(share, mbit, known))
                    print(describe(rows[-1]), flush=True)
    summarise(rows)
    if arguments.output:
        arguments.output.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
