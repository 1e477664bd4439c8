"""The Open Inference Protocol, through Triton's own client."""

import contextlib
import gzip
import json
import shutil
import threading
from pathlib import Path
from urllib.parse import urlsplit

import gevent.ssl
import numpy as np
import onnx
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from binding import Model, Session, serving
from helpers import DEMO_CUT, DEMO_IMAGE, DEMO_MODEL, Builder, assert_close, expected_outputs
from peers import relay
from serving_helpers import fetch, repeating, requests_served, status_of, wait_until

TYPES = ["bool", "float16", "float32", "float64"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PIXELS = Builder().noise(1, 1, 28, 28)


def publish(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.shape_inference.infer_shapes(model), path.with_suffix(".partial"))
    path.with_suffix(".partial").rename(path)


def adder(amount):
    b = Builder()
    return b.model(b.op("Add", b.input("x", [2]), b.constant(np.float32(amount)), name="y"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copy(DEMO_MODEL, folder)
    for version in (2, 10):
        publish(adder(version), folder / f"adder/{version}/model.onnx")
    for name in [*TYPES, "bfloat16"]:
        b = Builder()
        x = b.input("x", ["n"], onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)))
        publish(b.model(b.op("Identity", x, name="y")), folder / f"{name}.onnx")
    b = Builder()
    x, y, z = (b.input(name, ["batch", 3]) for name in "xyz")
    outputs = b.op("Add", x, y, name="sum"), b.op("Mul", y, z, name="product")
    publish(b.model(*outputs, labels='a\n"b"\nc'), folder / "pair.onnx")
    return folder


@pytest.fixture(scope="module")
def url(models, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store"), flags=["--models", models]) as server:
        yield server.url
    assert server.process.returncode == 0


def connect(url, **options):
    return InferenceServerClient(urlsplit(url).netloc, **options)


@pytest.fixture
def client(url):
    with connect(url) as client:
        yield client


def given(name, array, binary=True):
    tensor = InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    tensor.set_data_from_numpy(array, binary)
    return tensor


def assert_classifies(client, **options):
    result = client.infer("fashion", [given("input", PIXELS)], **options)
    assert_close([result.as_numpy("logits")], expected_outputs(DEMO_MODEL, {"input": PIXELS}))


def added(client, version=""):
    result = client.infer("adder", [given("x", np.float32([0, 0]))], version)
    return result.get_response()["model_version"], result.as_numpy("y")[0]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("fashion")
    assert not client.is_model_ready("absent")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("fashion") == {
        "name": "fashion",
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 1, 28, 28]}],
        "outputs": [{"name": "logits", "datatype": "FP32", "shape": [1, 10]}],
    }
    assert client.get_model_metadata("pair")["outputs"][1]["shape"] == [-1, 3]
    index = client.get_model_repository_index()
    assert {"name": "adder", "version": "10", "state": "READY"} in index


def test_the_configuration_leaves_out_a_batch_axis(client):
    fixed, batched = client.get_model_config("fashion"), client.get_model_config("pair")
    assert fixed["max_batch_size"] == 0 < batched["max_batch_size"]
    assert fixed["output"] == [{"name": "logits", "data_type": "TYPE_FP32", "dims": [1, 10]}]
    assert batched["input"][0]["dims"] == [3]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [False, True])
def test_it_agrees_with_onnx_runtime(binary, compression, client):
    result = client.infer(
        "fashion",
        [given("input", PIXELS, binary)],
        outputs=[InferRequestedOutput("logits", binary)],
        request_id='é "1"\n',
        timeout=30_000_000,
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert_close([result.as_numpy("logits")], expected_outputs(DEMO_MODEL, {"input": PIXELS}))
    assert result.get_response()["id"] == 'é "1"\n'
    assert ("data" in result.get_output("logits")) != binary


def extremes(name):
    if name == "bool":
        return np.array([True, False])
    if "int" in name:
        return np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name)
    kind = np.finfo(name)
    values = [kind.min, kind.smallest_subnormal, 1 / 3, -0.0, np.nan, np.inf, -np.inf]
    return np.array(values, name)


@pytest.mark.parametrize("name", TYPES)
def test_every_type_comes_back_exactly(name, client):
    for binary in (True,) if name == "float16" else (True, False):
        for array in (extremes(name), np.empty(0, name)):
            outputs = [InferRequestedOutput("y", binary)]
            result = client.infer(name, [given("x", array, binary)], outputs=outputs)
            assert result.as_numpy("y").tobytes() == array.tobytes()


@pytest.mark.parametrize("padding", range(4))
def test_json_and_binary_mix_at_any_alignment(padding, client):
    x, y, z = Builder().noise(3, 2, 3)
    inputs = [given("z", z), given("y", y, binary=False), given("x", x)]
    outputs = [InferRequestedOutput("product", False), InferRequestedOutput("sum")]
    result = client.infer("pair", inputs, outputs=outputs, request_id="." * (1 + padding))
    assert [output["name"] for output in result.get_response()["outputs"]] == ["product", "sum"]
    assert_close([result.as_numpy("sum"), result.as_numpy("product")], [x + y, y * z])


@pytest.mark.parametrize("binary", [False, True])
def test_classification_is_for_each_item_of_a_batch(binary, client):
    scores = np.float32([[1, 2.5, 0], [np.nan, -1, -1]])
    inputs = [given("x", scores), given("y", np.zeros_like(scores)), given("z", scores)]
    result = client.infer("pair", inputs, outputs=[InferRequestedOutput("sum", binary, 2)])
    best = [['2.5:1:"b"', "1:0:a"], ['-1:1:"b"', "-1:2:c"]]
    assert result.as_numpy("sum").astype(str).tolist() == best


@pytest.mark.parametrize("as_bytes", [False, True])
def test_an_image_file_goes_through_the_recipe(as_bytes, client):
    file = DEMO_IMAGE.read_bytes()
    array = np.array([file], object) if as_bytes else np.frombuffer(file, np.uint8)
    inputs = [given("image.file", array)]
    expected = Session(Model(DEMO_MODEL), 1).run_image(file)
    assert_close([client.infer("fashion", inputs).as_numpy("logits")], expected)
    result = client.infer("fashion", inputs, outputs=[InferRequestedOutput("logits", True, 99)])
    assert result.as_numpy("logits").shape == (10,)
    assert result.as_numpy("logits")[0].lower().endswith(b":9:ankle boot")


def test_the_highest_version_is_the_default(client):
    assert (added(client), added(client, "2")) == (("10", 10), ("2", 2))
    assert sorted(client.get_model_metadata("adder")["versions"]) == ["10", "2"]
    assert client.is_model_ready("adder", "2")
    assert not client.is_model_ready("adder", "3")


def test_the_client_raises_the_server_s_reason(client):
    shared = InferInput("x", [2], "FP32")
    shared.set_shared_memory("region", 8)
    for model, tensor, status, reason in [
        ("absent", given("x", np.float32([1, 2])), "404", "absent"),
        ("adder", given("x", np.float32([1])), "400", "must be float32 2"),
        ("adder", given("w", np.float32([1, 2])), "400", "no input 'w'"),
        ("adder", shared, "400", "shared memory"),
        ("adder", given("image.file", np.array([b"?"], object)), "400", "image recipe"),
        ("fashion", given("image.file", np.array([b"?"], object)), "400", "JPEG"),
    ]:
        with pytest.raises(InferenceServerException, match=reason) as failure:
            client.infer(model, [tensor])
        assert failure.value.status() == status


def request(tail=b"", top=None, **changes):
    tensor = {"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2], **changes}
    text = json.dumps({"inputs": [tensor], **(top or {})}).encode()
    return text + tail, {"Inference-Header-Content-Length": str(len(text))} if tail else {}


def binary(tail, size=None, **changes):
    return request(tail, data=None, parameters={"binary_data_size": size or len(tail)}, **changes)


def test_what_other_clients_send(url):
    body, _ = request(
        shape=[4], data=[[0.5, "NaN"], [-np.inf, 1]], parameters=None, top={"outputs": None}
    )
    status, reply = fetch(url, "/v2/models/float32/infer", body)
    assert (status, json.loads(reply)["outputs"][0]["data"]) == (200, [0.5, "NaN", "-Infinity", 1])
    wanted = {"parameters": {"binary_data_output": True, "unknown": {"list": [1]}}}
    status, reply = fetch(
        url, "/v2/models/bfloat16/infer", *binary(b"abcd", datatype="BF16", top=wanted)
    )
    assert (status, reply[-5:]) == (200, b"}abcd")


MALFORMED = {
    "not JSON": (b"", {}),
    "not JSON: ": (b'{"inputs": \xff}', {}),
    "array 'inputs'": (b"[]", {}),
    "with a 'name'": request(name=5),
    "'FP8' is unknown": request(datatype="FP8"),
    # A message is cut to fit: one of these in the middle of a character.
    "the datatype 'a": request(datatype="a" + "é" * 3000),
    "the datatype 'bb": request(datatype="bb" + "é" * 3000),
    "'shape' must be an array": request(shape=2),
    "negative size": request(shape=[-2]),
    "'data' must be an array": request(data=None),
    "'data' has 3": request(data=[1, 2, 3]),
    "'data' has 2": request(shape=[2**26]),
    "element 1 is null": request(data=[1, None]),
    "element 0 is 256": request(datatype="UINT8", data=[256, 0]),
    "sent as binary": request(datatype="FP16"),
    "takes 8 bytes": binary(bytes(4)),
    "only 4 bytes left": binary(bytes(4), 8),
    "no input claims": binary(bytes(9), 8),
    "neither 0 nor 1": binary(b"\1\2", datatype="BOOL"),
    "both": request(bytes(8), parameters={"binary_data_size": 8}),
    "'id' must be": request(top={"id": 5}),
    "'timeout' must be": request(top={"parameters": {"timeout": -1}}),
    "no output 'x'": request(top={"outputs": [{"name": "x"}]}),
    "twice": request(top={"outputs": [{"name": "y"}] * 2}),
    "Content-Length must be": (b"{}", {"Inference-Header-Content-Length": "3"}),
    "gzip or deflate": (b"{}", {"Content-Encoding": "br"}),
    "one whole gzip": (gzip.compress(request()[0])[:-1], {"Content-Encoding": "gzip"}),
}


@pytest.mark.parametrize("reason", MALFORMED)
def test_a_malformed_request_is_explained(reason, url):
    status, reply = fetch(url, "/v2/models/adder/infer", *MALFORMED[reason])
    assert status == 400
    assert reason in json.loads(reply)["error"]


def test_a_model_is_swapped_under_load_without_a_failure(tmp_path):
    folder, own = tmp_path / "models", threading.local()
    publish(adder(1), folder / "adder/1/model.onnx")

    def infer():
        own.client = getattr(own, "client", None) or connect(server.url)
        return added(own.client)

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(serving(tmp_path / "store", flags=["--models", folder]))
        streams = [stack.enter_context(repeating(infer)) for _ in range(3)]

        def all_reach(answer):
            wait_until(lambda: all(answer in stream[-1:] for stream in streams))

        all_reach(("1", 1))
        publish(adder(2), folder / "adder/2/model.onnx")
        all_reach(("2", 2))
        shutil.rmtree(folder / "adder/1")
        publish(adder(3), folder / "adder/2/model.onnx")
        all_reach(("2", 3))
    assert server.process.returncode == 0
    for stream in streams:
        assert stream == sorted(stream)
        assert set(stream) == {("1", 1), ("2", 2), ("2", 3)}


def test_tls_with_a_token(models, tmp_path):
    def trusting_it(**_):
        return gevent.ssl.create_default_context(cafile="state/certificate.pem")

    flags = ["--models", models, "--tls", "--state", "state"]
    with (
        serving(tmp_path / "store", flags=flags) as server,
        connect(server.url, ssl=True, ssl_context_factory=trusting_it, insecure=True) as client,
    ):
        assert client.is_server_ready()
        token = urlsplit(server.join).username
        assert_classifies(client, headers={"Authorization": f"Bearer {token}"})
        for headers in ({}, {"Authorization": f"Bearer {token[:-1]}"}):
            with pytest.raises(InferenceServerException) as failure:
                assert_classifies(client, headers=headers)
            assert failure.value.status() == "401"


def test_a_front_on_the_device_splits_the_work(tmp_path):
    Path("models").mkdir()
    shutil.copy(DEMO_MODEL, "models")
    with serving(tmp_path / "far") as far, relay(far.url) as link:
        flags = ["--models", "models", "--edge", link.url, "--cut", DEMO_CUT]
        with serving(tmp_path / "near", flags=flags) as near, connect(near.url) as client:
            for _ in range(5):
                assert_classifies(client)
            assert requests_served(far.url) == 5
            wait_until(
                lambda: [each["cut"] for each in status_of(far.url)["devices"]] == [DEMO_CUT]
            )
            assert PIXELS.tobytes()[:64] not in link.uploaded
            file = given("image.file", np.array([DEMO_IMAGE.read_bytes()], object))
            assert client.infer("fashion", [file]).as_numpy("logits").argmax() == 9
            assert requests_served(far.url) == 6
    assert (near.process.returncode, far.process.returncode) == (0, 0)
