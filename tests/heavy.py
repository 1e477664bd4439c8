"""A model that is worth offloading."""

import pytest

from binding import Model, Session
from helpers import Builder, assert_close, expected_outputs
from serving_helpers import IS_SANITIZED


class Heavy:
    """A large input, a narrow tensor after a cheap layer, and then much work with few weights."""

    def __init__(self):
        b = Builder()
        x = b.op(
            "MaxPool",
            b.input("x", [1, 4, 320, 320]),
            kernel_shape=[4, 4],
            strides=[4, 4],
            name="narrow",
        )
        x = b.conv(x, 4, 64, name="first")
        for _ in range(6 if IS_SANITIZED else 24):
            x = b.op("Relu", b.conv(x, 64, 64, 3))
        self.path = b.save(b.op("GlobalAveragePool", x))
        self.feed = {"x": b.noise(1, 4, 320, 320)}
        self.expected = expected_outputs(self.path, self.feed)

    def connect(self, url, cuts=(), **options):
        return Session(Model(self.path), 1, url, cuts, **options)

    def run(self, session):
        assert_close(session.run(self.feed), self.expected)
        return session.report

    def run_until(self, session, placement):
        for _ in range(300):
            if (report := self.run(session)).placement == placement:
                return report
        pytest.fail(f"the placement never became {placement}")
