"""Starting the server: TLS, and the mistakes that it refuses."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from workspace_harness import Served, Team


def certificate_in(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "tls.pem").write_bytes(signed.public_bytes(pem) + secret)
    return folder / "tls.pem"


def test_it_serves_tls_and_never_reads_the_project_key(bot, tmp_path, monkeypatch):
    pem = certificate_in(tmp_path)
    monkeypatch.setenv("OLOPROOF_PROJECT_KEY", "too short")  # which a project's store refuses
    with Served(tmp_path / "data", "--certfile", pem, "--keyfile", pem) as served:
        monkeypatch.delenv("OLOPROOF_PROJECT_KEY")
        bot.project.env = Team(served).env()
        bot.run()
        assert "CERTIFICATE_VERIFY_FAILED" in bot.call("push", expect=2).err
        bot.project.env["SSL_CERT_FILE"] = str(pem)
        assert bot.call("push", "--json", expect=0).json["url"].startswith("https://127.0.0.1")
        trusting = ssl.create_default_context(cafile=pem)
        cookie = httpx.get(served.setup_link, verify=trusting, trust_env=False).headers[
            "set-cookie"
        ]
        assert cookie.startswith("__Host-") and "Secure" in cookie and "HttpOnly" in cookie


def test_mistakes_in_starting_are_named(project, served, tmp_path):
    mistakes = {
        "Another server": ["--data", served.data],
        "Cannot listen": ["--data", tmp_path, "--port", served.port],
        "go together": ["--data", tmp_path, "--certfile", "a.pem"],
        "Cannot use --certfile": ["--data", tmp_path, "--certfile", "a.pem", "--keyfile", "a.pem"],
    }
    for words, options in mistakes.items():
        assert words in project.call("serve", *options, expect=2).err
