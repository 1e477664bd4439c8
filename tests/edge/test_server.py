import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from binding import COMMAND
from helpers import refusal
from wire import adder, call, header_of, message, request, upload


def test_the_documented_protocol(edge):
    assert call(edge, "GET", "/v2/health/ready")[0] == 200
    status, reply = call(edge, "POST", upload(edge, adder().SerializeToString()), request())
    header = header_of(reply)
    assert (status, header["tensors"]) == (200, [{"name": "y", "type": "float32", "shape": [2]}])
    assert np.frombuffer(reply[-8:], "f").tolist() == [1, 2]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff" * 9,
        message([]),
        message({}),
        request(data=bytes(7)),
        request(data=bytes(9)),
        request([-2]),
        request([2**40]),
        request([1] * 9),
        request([3], bytes(12)),
        request(outputs=["z"]),
        request(outputs=[5]),
        request(inputs=[]),
        request(inputs=["x", "x"]),
        request(inputs=["w0"]),
        request(tensors=[]),
    ],
    ids=lambda _: "",
)
def test_a_malformed_request_is_refused(body, edge):
    assert call(edge, "POST", upload(edge, adder().SerializeToString()), body)[0] == 400


def test_an_upload_must_have_its_digest(edge):
    assert call(edge, "PUT", "/cleave/v1/blobs/" + "0" * 64, b"other")[0] == 400
    assert call(edge, "PUT", "/cleave/v1/blobs/../escape", b"other")[0] == 404
    assert call(edge, "POST", f"/cleave/v1/models/{'0' * 64}/run", request())[0] == 409
    assert call(edge, "POST", upload(edge, b"not a model"), request())[0] == 400


def test_an_uploaded_model_can_name_no_file(edge):
    Path("private").write_bytes(bytes(8))
    model = adder()
    onnx.external_data_helper.set_external_data(
        model.graph.initializer[0], str(Path("private").resolve())
    )
    model.graph.initializer[0].ClearField("raw_data")
    status, reply = call(edge, "POST", upload(edge, model.SerializeToString()), request())
    assert (status, reply) == (400, b"the weight 'w0' is not named by its digest")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://example.com"}, 403),
        ({"Host": "example.com"}, 403),
        ({"Content-Length": str(2**32)}, 413),
    ],
)
def test_web_pages_and_huge_bodies_are_turned_away(headers, status, edge):
    assert call(edge, "POST", "/cleave/v1/probe", None, headers)[0] == status


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:99999"])
def test_an_address_needs_a_port(address):
    assert "127.0.0.1:7480" in refusal("serve", "--listen", address, status=2)


def test_a_port_in_use_is_named(edge):
    assert "already in use" in refusal("serve", "--listen", edge.removeprefix("http://"))


def test_it_needs_no_home_and_no_writable_folder():
    command = [COMMAND, "serve", "--listen", "localhost:0"]
    with subprocess.Popen(
        command, env={}, cwd="/proc", stdout=subprocess.PIPE, text=True
    ) as server:
        status, _ = call(server.stdout.readline().split()[-1], "GET", "/v2/health/ready")
        server.terminate()
    assert (status, server.returncode) == (200, 0)
