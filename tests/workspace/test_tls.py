"""The server over TLS and behind nginx, and a collector over TLS on another origin."""

import re
import secrets
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from browser import check_layout, chromium, needs_browser
from harness import ROOT, wait_until
from provider_mocks import judge_server, rubric_judge
from workspace_harness import PASSWORD, Served, Team, csrf_of

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.fixture
def pem(tmp_path):
    """A certificate for loopback, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    hosts = [x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("localhost")]
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName(hosts), False)
        .sign(key, hashes.SHA256())
    )
    text = serialization.Encoding.PEM
    secret = key.private_bytes(
        text, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "tls.pem").write_bytes(signed.public_bytes(text) + secret)
    return tmp_path / "tls.pem"


def trusting(pem, url):
    verify = ssl.create_default_context(cafile=pem)
    return httpx.Client(base_url=url, verify=verify, trust_env=False, timeout=120)


def test_it_serves_tls_and_never_reads_the_project_key(bot, pem, tmp_path, monkeypatch):
    monkeypatch.setenv("OLOPROOF_PROJECT_KEY", "too short")  # which a project's store refuses
    with Served(tmp_path / "data", "--certfile", pem, "--keyfile", pem) as served:
        monkeypatch.delenv("OLOPROOF_PROJECT_KEY")
        bot.project.env = Team(served).env()
        bot.run()
        assert "CERTIFICATE_VERIFY_FAILED" in bot.call("push", expect=2).err
        bot.project.env["SSL_CERT_FILE"] = str(pem)
        assert bot.call("push", "--json", expect=0).json["url"].startswith("https://127.0.0.1")
        cookie = trusting(pem, served.url).get(served.setup_link).headers["set-cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie and "HttpOnly" in cookie


@needs_browser
def test_a_reviewer_labels_from_a_collector_on_another_origin(bot, pem, tmp_path):
    from playwright.sync_api import expect

    tls = "--certfile", pem, "--keyfile", pem
    rows = [{"id": f"c{n}", "input": f"patient-{n}-x"} for n in range(20)]
    with Served(tmp_path / "data", *tls) as served, judge_server() as judge:
        team = Team(served)
        bot.project.env = team.env() | {"SSL_CERT_FILE": str(pem)}
        bot.set_up(rows, evaluators=[rubric_judge(judge)]).pin()
        link = bot.call("labels", "request", "--sample", 5, "--validate-only").out.split()[-1]
        with bot.project.start("collect", "--port", 0, *tls) as collector, chromium() as browser:
            try:
                address = next(x for x in collector.stdout if x.startswith("Collecting")).split()[
                    -1
                ]
                elsewhere = {"address": address.replace("127.0.0.1", "localhost")}
                owner = team.http(team.owner)
                owner.put(f"{team.api}/collector?project=test", json=elsewhere).raise_for_status()
                page = browser.new_context(ignore_https_errors=True).new_page()
                page.goto(team.invitation("rita", "reviewer"))
                page.fill("[name=password]", PASSWORD)
                page.click("button.primary")
                page.wait_for_selector("text=Start")
                with page.expect_response(f"{elsewhere['address']}/**"):
                    page.goto(link)
                expect(page.locator("#given")).to_contain_text("patient-", timeout=20_000)
                page.click("[data-choice=pass]")
                expect(page.locator("main")).to_contain_text("1 of 5", timeout=20_000)

                page.goto(team.invitation("rob", "reviewer").replace("127.0.0.1", "localhost"))
                page.fill("[name=password]", PASSWORD)
                page.click("button.primary")
                page.wait_for_selector("text=Continue")
                check_layout(page)
                page.click("text=Continue")
                advice = f"Open the workspace at {served.url}"
                expect(page.locator("main")).to_contain_text(advice, timeout=20_000)
            finally:
                collector.terminate()
        assert b"patient-" not in served.stored_bytes()


@contextmanager
def nginx(folder, port, pem, served):
    """With the `server` block of the manual, but for its ports and files."""
    manual = (ROOT / "docs/workspace-server.md").read_text("utf-8")
    block = re.search(r"```nginx\n(.*?)```", manual, re.S)[1]
    block = block.replace("listen 443", f"listen 127.0.0.1:{port}").replace(
        "8700", str(served.port)
    )
    block = re.sub(r"/etc/ssl/evals\.\w+", str(pem), block).replace("/var/log/nginx/", "")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{ access_log off; {scratch}\n{block}}}"
    )
    with subprocess.Popen([NGINX, "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as process:
        try:
            wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None
            yield
        finally:
            process.terminate()


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_the_manuals_nginx_carries_sign_in_and_a_large_push(bot, pem, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"https://localhost:{port}"
    with (
        Served(tmp_path / "data", "--public-url", url) as served,
        nginx(tmp_path, port, pem, served),
    ):
        team, browser = Team(served, "team"), trusting(pem, url)
        assert served.setup_link.startswith(url)
        form = {"workspace": "team", "name": "ann", "password": PASSWORD}
        form["csrf"] = csrf_of(browser.get(served.setup_link).text)
        home = browser.post(served.setup_link, data=form, follow_redirects=True)
        assert home.url == url + team.pages and f"login --url {url}" in home.text
        assert list(browser.cookies) == ["__Host-oloproof"]
        invited = {"csrf": csrf_of(home.text), "name": "bob", "role": "member"}
        reply = browser.post(f"{team.pages}/settings/members", data=invited, follow_redirects=True)
        link = re.search(rf"{url}/join/\w+", reply.text)[0]
        assert trusting(pem, url).get(link).status_code == 200

        claimed = {"x-forwarded-for": "claimed-by-the-client"}
        asked = trusting(pem, url).post("/api/v1/device/code", data={}, headers=claimed).json()
        assert "A terminal at 127.0.0.1" in browser.get(asked["verification_uri_complete"]).text

        bot.project.env = team.env() | {"OLOPROOF_URL": url, "SSL_CERT_FILE": str(pem)}
        rows = [
            {"id": f"c{n}", "input": n, "expected": secrets.token_hex(64_000)} for n in range(40)
        ]
        run = bot.set_up(rows, egress=["raw_inputs"]).pin()
        assert bot.remote(run, expect=1)["url"] == f"{url}{team.pages}/runs/{run}"
        assert len(browser.get(f"{team.api}/runs/{run}/bundle").content) > 5_000_000

        served.kill()
        assert "HTTP 502" in bot.call("gate", run, "--remote", expect=2).err
        served.start()
        bot.remote(run, expect=1)
    log = (tmp_path / "evals.log").read_text()
    assert "/settings" in log and "/join/" not in log and "/setup/" not in log
