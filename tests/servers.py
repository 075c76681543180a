"""Servers for the tests, on free ports of this machine."""

import http.client
import json
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn

from jaxgraph_sts.serving.app import create_app


class Client:
    def __init__(self, port, key=None):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def send(self, method, path, body=None, headers=None):
        """The status, and the answer as JSON if it is that."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, content, self.headers if headers is None else headers)
        with connection.getresponse() as response:
            answer = response.read().decode()
        connection.close()
        return response.status, json.loads(answer) if "json" in response.headers["content-type"] else answer

    def post(self, path, **body):
        status, answer = self.send("POST", path, body)
        assert status == 200, answer
        return answer

    def started(self, head):
        """A connection on which only this much of a request has been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(head)
        return connection


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def serving(service, key=None, proxy=None):
    """A client of the service, which runs on a thread of this process."""
    return running(create_app(service, key, proxy=proxy), key)


@contextmanager
def running(app, key=None):
    server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield Client(listener.getsockname()[1], key)
        finally:
            server.should_exit = True
            thread.join()
