import socket

import httpx2
import pytest
from pydantic import SecretStr

from tagrel_index.errors import SetupError
from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.database.schema import open_database
from tagrel_index.web.server import serving
from tests.service import Service, colour_image, served_at

TOKENS = {"admin_token": SecretStr("admin-secret"), "read_token": SecretStr("read-secret")}
PAGE = {"Accept": "text/html"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_reading_and_administering_are_separate_rights(client_of, service):
    client = client_of(service, **TOKENS)
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            nobody, wrong, reader, admin = (
                client.request(method, path, headers=headers).status_code
                for headers in ({}, bearer("guess"), bearer("read-secret"), bearer("admin-secret"))
            )
            assert nobody == wrong == (200 if path.endswith("/health") else 401), path
            assert (reader == 403) == (method != "get" and path != "/api/v1/search"), path  # a query can be a picture
            assert admin not in (401, 403), path
    assert client.get("/metrics").status_code == 401


def test_a_server_with_no_settings_lets_in_only_its_owner_and_those_with_a_token(service):
    def status(**credentials):
        return httpx2.get(f"{address}/api/v1/status", trust_env=False, **credentials).status_code

    ann = service.run("tokens", "add", "Ann").stdout.strip()
    with service.running("serve", "--port", 0, env={"TAGREL_REVIEWER": "Olive"}) as server:
        address, token = served_at(server)
        assert [status(), status(headers=bearer("guess")), status(headers=bearer(ann))] == [401, 401, 200]
        assert httpx2.get(f"{address}/sign-in?token={ann}", trust_env=False).status_code == 403
        signed_in = httpx2.get(f"{address}/sign-in?token={token}", trust_env=False)
        assert (signed_in.headers["location"], status(cookies=signed_in.cookies)) == ("/", 200)
    assert token not in str(service.sql("select s::text from tagrel.sessions s"))

    restarted = service.client(address)
    del restarted.headers["Authorization"]
    assert restarted.get(f"/sign-in?token={token}").status_code == 403
    restarted.cookies = signed_in.cookies
    assert "Olive" in restarted.get("/status").text
    assert restarted.post("/api/v1/retrain").status_code == 202
    assert restarted.delete("/api/v1/tokens?name=Olive").status_code == 204
    assert restarted.get("/api/v1/status").status_code == 401


def test_a_server_with_an_admin_token_has_no_link(service):
    with serving(service.settings.model_copy(update=TOKENS), service.engine, "127.0.0.1", 0) as served:
        assert served.sign_in_link is None
        assert httpx2.get(f"{served.address}/sign-in?token=", trust_env=False).status_code == 403


def test_two_collections_on_one_machine_do_not_sign_each_other_out(service, new_service):
    with new_service() as other:
        clients = [service.client(**TOKENS), other.client("http://127.0.0.1:8001", **TOKENS)]
        jar = clients[0].cookies.jar
        for client in clients:
            client.cookies = jar
            client.post("/sign-in", data={"token": "read-secret"})
        assert [client.get("/api/v1/status").status_code for client in clients] == [200, 200]


def test_a_preview_is_sent_again_only_when_it_has_changed(client, trained):
    first = client.get("/api/v1/previews?key=red/0")
    held = {"If-None-Match": first.headers["etag"]}
    assert first.headers["cache-control"] == "private, no-cache"
    assert client.get("/api/v1/previews?key=red/0", headers=held).status_code == 304
    trained.sql("update tagrel.images set content = :blue where key = 'red/0'", blue=colour_image("blue"))
    trained.step()
    assert client.get("/api/v1/previews?key=red/0", headers=held).content not in (b"", first.content)


def test_a_browser_signs_in_and_out(client_of, trained):
    client = client_of(trained, **TOKENS)
    assert client.get("/review?tag=red", headers=PAGE).headers["location"] == "/sign-in?then=%2Freview%3Ftag%3Dred"
    assert client.post("/sign-in", data={"token": "guess"}).status_code == 403
    response = client.post("/sign-in", data={"token": "read-secret", "then": "/review?tag=red"})
    assert response.headers["location"] == "/review?tag=red"
    assert "secret" not in response.headers["set-cookie"]
    assert "blue/29" in (page := client.get("/review").text)
    assert "Reject red" not in page
    assert client.post("/sign-in", data={"token": "admin-secret", "then": "//other.test"}).headers["location"] == "/"
    assert "Reject red" in client.get("/review").text
    client.post("/sign-out")
    assert client.get("/api/v1/status").status_code == 401


def test_other_sites_are_refused(client_of, service):
    client = client_of(service)
    for headers, status in [
        ({}, 202),
        ({"Origin": "http://127.0.0.1:8000"}, 202),
        ({"Host": "localhost:9"}, 202),
        ({"Sec-Fetch-Site": "same-origin"}, 202),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ]:
        assert client.post("/api/v1/retrain", headers=headers).status_code == status, headers
    del client.headers["Authorization"]  # a site that points its own name at this machine has no token
    assert client.get("/api/v1/status", headers={"Host": "other.test"}).status_code == 401
    behind_a_proxy = {"Host": "photos.test", **bearer("admin-secret")}
    assert client_of(service, **TOKENS).post("/api/v1/retrain", headers=behind_a_proxy).status_code == 202


def test_uploads_have_a_size_limit_whether_or_not_they_declare_their_size(client_of, service):
    client = client_of(service, max_upload_mb=1)
    for size, status in ((1 << 20, 202), ((1 << 20) + 1, 413), (3 << 20, 413)):
        content = colour_image("red").ljust(size, b"\0")
        assert client.post("/api/v1/images", files={"file": ("a.png", content)}).status_code == status
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = client.post("/api/v1/images", content=iter([start, bytes(3 << 20)]), headers=headers)
    assert (response.status_code, "1 MB" in response.json()["detail"]) == (413, True)


def test_a_taken_port_is_refused(service):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SetupError, match="already in use"),
        serving(service.settings, service.engine, "127.0.0.1", taken.getsockname()[1]),
    ):
        pass


def test_an_outage_is_a_503_and_the_server_recovers(client_of, tmp_path):
    with Service(tmp_path) as own:
        open_database(own.settings).dispose()
        client = client_of(own)
        assert client.get("/api/v1/health").json() == {"status": "ok"}
        Cluster(own.home).stop("immediate")
        for response in (client.get("/api/v1/health"), client.get("/api/v1/status"), client.post("/api/v1/retrain")):
            assert response.status_code == 503
            assert response.json()["detail"].startswith("cannot reach the database")
        assert "Not available right now" in client.get("/", headers=PAGE).text
        open_database(own.settings).dispose()
        assert client.get("/api/v1/status").status_code == 200
