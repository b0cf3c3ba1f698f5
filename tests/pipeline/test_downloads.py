"""Photos at https:// addresses, from a server of our own on loopback."""

import ssl
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy.exc import DBAPIError

from tagrel_index.errors import InputError, NotAllowedError, OutOfReachError, UnreadableError
from tagrel_index.pipeline import downloads
from tagrel_index.pipeline.steps import recheck
from tests.pipeline.loading import states
from tests.pipeline.test_overwritten_files import six_hours_later, vectors
from tests.service import colour_image

PICTURE = colour_image("red")


class Photos(BaseHTTPRequestHandler):
    """The last step of the path says how to answer."""

    def do_GET(self):
        self.server.asked.append(self.path)
        address = urlsplit(self.path)
        name = address.path.rpartition("/")[2]
        if name == "flaky":
            name = "503" if self.server.asked.count(self.path) < 3 else "a.png"
        with suppress(OSError):
            if name == "redirect":
                self.answer(302, {"Location": parse_qs(address.query).get("to", [self.path])[0]})
            elif name.startswith("changing"):
                picture = colour_image(self.server.colour)
                self.answer(200, {"ETag": f'"{self.server.colour}"'} if name == "changing-with-etag" else {})
                self.wfile.write(picture)
            elif name.isdigit():
                self.answer(int(name), {})
            elif name in ("endless", "dripping"):
                self.answer(200, {})
                for _ in range(200):
                    self.wfile.write(b"x" * (1 << 16 if name == "endless" else 1))
                    time.sleep(0.02 * (name == "dripping"))
            else:
                length = {"huge": 1 << 40, "cut": len(PICTURE) + 1}.get(name, len(PICTURE))
                self.answer(200, {"Content-Length": length, **({"Content-Encoding": "gzip"} if name == "gzip" else {})})
                self.wfile.write(PICTURE)

    def answer(self, status, headers):
        self.send_response(status)
        for name, given in headers.items():
            self.send_header(name, given)
        self.end_headers()

    def log_message(self, *_):
        pass


def write_certificate(path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Photos) as server:
        server.certificate = write_certificate(tmp_path_factory.mktemp("tls") / "server.pem")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.root = f"https://127.0.0.1:{server.server_port}/photos"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(_server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(_server.certificate))
    monkeypatch.setenv("no_proxy", "*")
    _server.asked = []
    yield _server
    downloads._trust.cache_clear()


def fetch(server, path):
    return downloads.download(server.root + path, [server.root])


def test_a_redirect_within_the_roots_is_followed(server):
    assert fetch(server, "/redirect?to=/photos/a.png") == PICTURE


@pytest.mark.parametrize(
    "path", ["-private/a.png", "/../a.png", "/%2e%2e/a.png", "/..%2fa.png", "/..;/a.png", "/..\\a"]
)
def test_nothing_outside_the_roots_is_asked_for(server, path):
    with pytest.raises(NotAllowedError, match="outside the allowed roots"):
        fetch(server, path)
    assert server.asked == []


@pytest.mark.parametrize("target", ["/private/a.png", "http://{}/photos/a.png", "https://user:hunter2@{}/photos/a.png"])
def test_a_redirect_out_of_the_roots_is_not_followed(server, target):
    with pytest.raises(NotAllowedError, match=r"redirects to .* outside the allowed roots") as refusal:
        fetch(server, "/redirect?to=" + target.format(urlsplit(server.root).netloc))
    assert (len(server.asked), "hunter2" in str(refusal.value)) == (1, False)


@pytest.mark.parametrize("root", ["https://127.0.0.1/photos", "https://localhost:{}/photos"])
def test_a_root_holds_for_its_own_host_and_port(server, root):
    with pytest.raises(NotAllowedError):
        downloads.download(f"{server.root}/a.png", [root.format(server.server_port)])
    assert server.asked == []


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("404", UnreadableError, "404 Not Found"),
        ("429", OutOfReachError, "429"),
        ("503", OutOfReachError, "503"),
        ("cut", OutOfReachError, "broke off"),
        ("dripping", OutOfReachError, "within 1 seconds"),
        ("redirect", UnreadableError, "more than 5 times"),
        ("gzip", UnreadableError, "compressed"),
        ("huge", InputError, "more than 1 MB"),
        ("endless", InputError, "more than 1 MB"),
    ],
)
def test_each_fault_is_named_without_the_signature(server, monkeypatch, name, kind, cause):
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 1 << 20)
    if name == "dripping":
        monkeypatch.setattr(downloads, "MAX_DOWNLOAD_SECONDS", 1)
    with pytest.raises(InputError, match=cause) as refusal:
        fetch(server, f"/{name}?signature=hunter2")
    assert (refusal.type, "hunter2" in str(refusal.value)) == (kind, False)


def test_a_certificate_that_is_not_trusted_is_refused(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(write_certificate(tmp_path / "other.pem")))
    with pytest.raises(UnreadableError, match="certificate is not trusted"):
        fetch(server, "/a.png")


def test_workers_fetch_retry_and_report(server, colour_service):
    for root in ("https://user:hunter2@127.0.0.1/", "http://127.0.0.1/", "https://", f"{server.root}?key=hunter2"):
        with pytest.raises(DBAPIError, match="must be https://"):
            colour_service.sql("select tagrel.allow_root(:root)", root=root)
    colour_service.run("roots", "add", f"{server.root}/")
    for name in ("a.png", "flaky", "404", "503"):
        colour_service.sql("select tagrel.add_image(:key, :uri)", key=name, uri=f"{server.root}/{name}?sig=hunter2")
    colour_service.settle()
    assert states(colour_service) == {"a.png": "done", "flaky": "done", "404": "failed", "503": "failed"}
    assert [server.asked.count(f"/photos/{name}?sig=hunter2") for name in ("a.png", "404", "503")] == [1, 1, 5]
    failures = "select image_key, retry_at is not null, error ~ 'hunter2' from tagrel.failures order by 1"
    assert colour_service.sql(failures) == [("404", False, False), ("503", True, False)]


def test_overwritten_photos_are_noticed_and_many_take_turns(server, colour_service, monkeypatch):
    server.colour = "blue"
    colour_service.sql("select tagrel.allow_root(:root)", root=server.root)
    for name in ("changing-with-etag", "changing", "red.png"):
        colour_service.sql("select tagrel.add_image(:key, :uri)", key=name, uri=f"{server.root}/{name}")
    colour_service.settle()
    six_hours_later(colour_service)
    server.asked = []
    six_hours_later(colour_service)
    assert server.asked.count("/photos/changing-with-etag") == 1  # for its headers alone
    monkeypatch.setattr(recheck, "MOST_REQUESTS", 1)
    server.colour = "red"
    for _ in range(3):
        server.asked = []
        six_hours_later(colour_service)
        assert len(set(server.asked)) == 1
    assert len(set(vectors(colour_service).values())) == 1
