"""A viewer of a test's project, served from a thread of this process."""

import json
import re
from contextlib import contextmanager
from threading import Thread

import httpx

from oloproof.viewer.local_runs import LocalRuns
from oloproof.viewer.pages import ViewerPages
from oloproof.viewer.server import ViewerServer


@contextmanager
def viewing(project):
    """A client whose `url` is the viewer's address."""
    store = LocalRuns(project.path / ".oloproof", project.path / "oloproof.yaml")
    with store, ViewerServer(0) as server:
        server.respond = ViewerPages(store, f"/{server.secret}").respond
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
                client.url = server.url
                yield client
        finally:
            server.shutdown()


def embedded(html):
    """What a page gives its explorer."""
    return json.loads(re.search(r'id="explorer-data"[^>]*>(.*?)</script>', html, re.S)[1])


def listed(client, path, **query):
    reply = client.get(path, params={"only": "rows", **query})
    assert reply.status_code == 200, reply.text
    return [row[0] for row in reply.json()["rows"]]
