"""The processes of tc_link.sh: the server and its relay, and the device inside the namespace."""

import subprocess
import sys
import tempfile
from pathlib import Path

from binding import COMMAND, Model, serving
from shaping import shaped, slowed

UNLIMITED = 100_000


def run_device(url: str, share: str, *arguments: str) -> None:
    """A server without TLS takes only requests for loopback, so the device has a relay too."""
    with shaped(url, UNLIMITED, round_trip=0) as tunnel, slowed(float(share)):
        subprocess.run([COMMAND, "compare", *arguments, "--edge", tunnel.url], check=True)


def run_server(space: str, host: str, share: str, model: str, *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        Model(model).deploy(server.url)
        with shaped(server.url, UNLIMITED, host=host) as relay:
            enter = ["nsenter", f"--net=/run/netns/{space}", sys.executable, __file__]
            subprocess.run([*enter, "device", relay.url, share, model, *arguments], check=True)


if __name__ == "__main__":
    if sys.argv[1] == "device":
        run_device(*sys.argv[2:])
    else:
        run_server(*sys.argv[1:])
