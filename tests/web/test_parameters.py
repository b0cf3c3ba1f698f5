"""No route passes over a part of a request."""

import re

import pytest

from tagrel_index.web.pages.routers import OTHER_PAGES, SEARCH_PAGE


@pytest.fixture(scope="module")
def module_service(colours):
    with colours() as service:
        yield service


@pytest.fixture
def client(client_of, module_service):
    """Nothing here changes the collection."""
    return client_of(module_service)


def test_every_route_refuses_an_unknown_parameter_and_field(client):
    schema = client.get("/openapi.json").json()
    routes = [(method, path) for path, methods in schema["paths"].items() for method in methods]
    routes += [(min(route.methods), route.path) for router in (SEARCH_PAGE, *OTHER_PAGES) for route in router.routes]
    assert len(routes) > 40
    for method, path in [*routes, ("GET", "/metrics")]:
        answer = client.request(method, re.sub(r"{.*}", "1", path), params={"colour": "red"})
        assert (answer.status_code, "unknown parameter 'colour'" in answer.text) == (422, True), path
    bodies = str([each.get("requestBody") for methods in schema["paths"].values() for each in methods.values()])
    posted = {name: schema["components"]["schemas"][name] for name in re.findall(r"schemas/([\w-]+)", bodies)}
    assert len(posted) > 10
    assert [name for name, shape in posted.items() if shape.get("additionalProperties") is not False] == []


def test_the_refusal_names_what_is_known(client):
    assert "key_prefix" in client.get("/api/v1/review?prefix=red").json()["detail"]
    assert client.get("/api/v1/search?tag=red&not=blue&limit=1").status_code == 200


@pytest.mark.parametrize(("queue", "prefix"), [("missing", "green/"), ("doubtful", "blue/"), ("uncertain", "red/1")])
def test_a_review_queue_keeps_to_a_key_prefix(client, queue, prefix):
    def keys(**more):
        found = client.get("/api/v1/review", params={"queue": queue, "limit": 300, **more}).json()["results"]
        return sorted(pair["image"] for pair in found)

    assert keys(key_prefix=prefix) == [key for key in keys() if key.startswith(prefix)] != []
    assert keys(key_prefix="nothing/") == []
