"""The device's protocol, spoken by hand."""

import hashlib
import json
import struct

import numpy as np

from helpers import Builder
from serving_helpers import fetch


def call(url, method, path, body=None, headers=None):
    return fetch(url, path, body, headers, method=method)


def header_of(reply):
    return json.loads(reply[4 : 4 + struct.unpack("<I", reply[:4])[0]])


def digest_of(data):
    return hashlib.sha256(data).hexdigest()


def missing(url, *blobs):
    """Of each that the server lacks, how much it has."""
    asked = message({"digests": [digest_of(blob) for blob in blobs]})
    return header_of(fetch(url, "/cleave/v1/missing", asked)[1])["missing"]


def message(header, data=b""):
    text = json.dumps(header).encode()
    start = struct.pack("<I", len(text)) + text
    return start + bytes(-len(start) % 64) + data if data else start


def upload(url, data):
    digest = digest_of(data)
    assert call(url, "PUT", f"/cleave/v1/blobs/{digest}", data)[0] == 200
    return f"/cleave/v1/models/{digest}/run"


def request(shape=(2,), data=bytes(8), **changes):
    tensors = [{"name": "x", "type": "float32", "shape": shape}]
    return message({"inputs": ["x"], "outputs": ["y"], "tensors": tensors, **changes}, data)


def adder():
    b = Builder()
    return b.model(b.op("Add", b.input("x", [2]), b.constant(np.float32([1, 2])), name="y"))
