"""Whom the server answers. Every request goes to a server that the test has started."""

import re
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from peakmeans.errors import InputError
from peakmeans.explorer.server import running

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def get(url, path=None, **headers):
    with closing(HTTPConnection(url.hostname, url.port, timeout=60)) as connection:
        connection.request("GET", path or url.path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def url():
    with running() as (address, _):
        yield urlsplit(address)


def test_its_own_page_is_served(url):
    assert get(url)[0] == get(url, Host=f"localhost:{url.port}")[0] == get(url, Origin=f"http://{url.netloc}")[0] == 200


def test_other_hosts_and_origins_are_refused(url):
    assert get(url, Host=f"elsewhere.invalid:{url.port}")[0] == 403
    for origin in ("http://elsewhere.invalid", "http://127.0.0.1", "null"):
        assert get(url, Origin=origin)[0] == 403
        assert get(url, f"{url.path}ws", Origin=origin, **UPGRADE)[0] == 403


def test_the_port_alone_gives_nothing_away(url):
    for path in ("/", "/ws", "/autoload.js"):
        status, body = get(url, path)
        assert status == 404
        assert url.path.strip("/") not in body


def test_a_port_that_cannot_be_used(url):
    for port, message in ((url.port, "Cannot listen on port"), (70_000, "is not a port")):
        with pytest.raises(InputError, match=message), running(port=port):
            pass


def test_the_command_listens_on_loopback_until_interrupted():
    command = [Path(sys.executable).with_name("peakmeans"), "explore", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(re.search(r"http://\S+", process.stdout.readline())[0])
            sockets = psutil.Process(process.pid).net_connections()
            assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", url.port)]
            assert "peakmeans workbench" in get(url)[1]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
