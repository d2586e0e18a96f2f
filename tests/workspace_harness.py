"""A real workspace server on loopback, and a team that pushes to it."""

import re
import secrets
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from harness import COMMAND
from oloproof.workspace.accounts import members, tokens
from oloproof.workspace.storage.site import Site
from oloproof_events.workspace import Role

PASSWORD = "correct horse battery"


class Served:
    """`oloproof serve` on a free port. After `kill`, `start` brings it back on the same one."""

    def __init__(self, data, *options):
        self.data, self.options, self.port = Path(data), options, 0
        self.log = self.data.with_suffix(".log")
        self.start()

    def start(self):
        command = [COMMAND, "serve", "--data", self.data, "--port", self.port, *self.options]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
            )
        self.setup_link = None
        while not (line := self.process.stdout.readline()).startswith("Serving"):
            assert line, self.log.read_text("utf-8")
            self.setup_link = line.split()[-1]
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in (log := self.log.read_text("utf-8")), log

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.data.rglob("*") if path.is_file())


class Team:
    """A new workspace on a server, with an owner's token."""

    def __init__(self, served, name=None, exists=False):
        self.served, self.name = served, name or f"w{secrets.token_hex(4)}"
        if not exists:
            with closing(Site(served.data)) as site:
                site.add(self.name, "server:admin")
        self.api, self.pages = f"/api/v1/w/{self.name}", f"/w/{self.name}"
        self.owner = self.token("owner")

    @contextmanager
    def opened(self):
        """Its records, as `admin` opens them."""
        with closing(Site(self.served.data)) as site:
            yield site.get(self.name)

    def token(self, role="member", project=None, promote=False):
        with self.opened() as space:
            name = f"{role}-{secrets.token_hex(2)}"
            return tokens.create(space, "server:admin", name, Role(role), project, promote)

    def invitation(self, name, role):
        with self.opened() as space:
            return (
                f"{self.served.url}/join/{members.set_up(space, 'server:admin', name, Role(role))}"
            )

    def cookie(self, name, role):
        """A browser's sign-in, made without the cost of hashing a password."""
        self.invitation(name, role)
        with self.opened() as space:
            return tokens.sign_in(space, name, "browser")

    def env(self, token=None):
        return {"OLOPROOF_URL": self.served.url, "OLOPROOF_TOKEN": token or self.owner}

    def http(self, token=None, cookie=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.served.url,
            headers=headers,
            cookies={"oloproof": cookie} if cookie else None,
            verify=False,  # it speaks plain HTTP, and loading certificates is slow
            trust_env=False,
            timeout=120,
        )

    def page(self, path=""):
        with self.http(self.owner) as http:
            reply = http.get(self.pages + path)
        assert reply.status_code == 200, reply.text
        return reply.text

    def runs(self):
        with self.opened() as space, space.reading() as ledger:
            return list(ledger.runs)

    def journal_length(self):
        with self.opened() as space:
            return len(space.writer.journal.events)

    def push_bundle(self, path, token=None, project="test"):
        """A file as it is, with none of the client's checks. Returns the last reply."""
        data = Path(path).read_bytes()
        header = data.partition(b"\n")[0]
        run = re.search(rb"run_\w{26}", header)[0].decode()
        with self.http(token or self.owner) as http:
            offer = b'{"project":"%b","header":%b}' % (project.encode(), header)
            reply = http.post(f"{self.api}/uploads", content=offer)
            if not reply.is_success:
                return reply
            if upload := reply.json()["upload"]:
                http.put(f"{self.api}/uploads/{upload}?offset=0", content=data).raise_for_status()
            return http.put(f"{self.api}/runs/{run}", json={"upload": upload})


def csrf_of(html):
    return re.search(r'name="csrf" value="(\w+)"', html)[1]


def reasons(gate):
    return [reason for decision in gate["decisions"] for reason in decision["reasons"]]
