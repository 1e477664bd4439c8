"""A TCP relay to a real server, which can be slow or go wrong."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass
class Link:
    url: str
    bytes_per_second: float = float("inf")
    bytes_per_second_down: float = float("inf")
    reply_limit: float = float("inf")  # the connection drops once this much of a reply has passed
    delay: float = 0  # of each piece, on its way up
    is_silent: bool = False
    keeps_uploads: bool = True
    uploaded: bytearray = field(default_factory=bytearray)
    sockets: list = field(default_factory=list)

    def drop_connections(self):
        while self.sockets:
            with contextlib.suppress(OSError), self.sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)


def carry(link, source, target, is_up):
    with contextlib.suppress(OSError):
        while data := source.recv(16384):
            if is_up:
                link.uploaded += data if link.keeps_uploads else b""
                time.sleep(link.delay + len(data) / link.bytes_per_second)
            elif len(data) > link.reply_limit:
                target.sendall(data[: link.reply_limit])
                break
            else:
                time.sleep(len(data) / link.bytes_per_second_down)
            if not link.is_silent:
                target.sendall(data)
    for end in (source, target):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def accept(link, listener, server):
    with contextlib.suppress(OSError):
        while True:
            near = listener.accept()[0]
            try:
                far = socket.create_connection((server.hostname, server.port))
            except ConnectionError:
                near.close()
                continue
            for source, target in ((near, far), (far, near)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(
                    target=carry, args=(link, source, target, source is near), daemon=True
                ).start()
            link.sockets += [near, far]  # last, since another thread may close them at once


@contextlib.contextmanager
def relay(url, **conditions):
    listener = socket.create_server(("127.0.0.1", 0))
    link = Link(f"http://127.0.0.1:{listener.getsockname()[1]}", **conditions)
    threading.Thread(target=accept, args=(link, listener, urlsplit(url)), daemon=True).start()
    yield link
    link.sockets.append(listener)
    link.drop_connections()


@contextlib.contextmanager
def absent_server():
    """A port that is held, so that nothing else takes it, but refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
