"""Several reviewers: their tokens, their own answers, and taking their work back."""

import re

import pytest
from pydantic import SecretStr

from tagrel_index.store.review import tokens

ADMIN = {"Authorization": "Bearer admin-secret"}
PAIR = {"image": "dog/25", "tag": "dog"}


@pytest.fixture
def server(client_of, learned):
    return lambda: client_of(learned, admin_token=SecretStr("admin-secret"))


@pytest.fixture
def person(server):
    def make(name, role="reviewer"):
        client = server()
        client.token = client.post("/api/v1/tokens", json={"name": name, "role": role}, headers=ADMIN).json()["token"]
        client.headers["Authorization"] = f"Bearer {client.token}"
        return client

    return make


def say(client, relevant, **pair):
    return client.post("/api/v1/judgments", json=PAIR | pair | {"relevant": relevant})


def said(service):
    return service.sql("select reviewer, relevant from tagrel.judgments order by id")


def test_a_reviewer_judges_and_does_no_admins_work(person, learned):
    ann = person("Ann")
    for path, methods in ann.get("/openapi.json").json()["paths"].items():
        for method in methods.keys() - {"get"}:
            allowed = path in ("/api/v1/judgments", "/api/v1/judgments/{judgment_id}", "/api/v1/search")
            assert (ann.request(method, path.replace("{judgment_id}", "1")).status_code == 403) != allowed, path
    assert say(ann, True, reviewer="Bob").status_code == 403
    assert say(person("Rea", "reader"), True).status_code == 403
    assert say(ann, True).status_code == 201
    assert learned.sql("select reviewer, now() - judged_at < '1 minute' from tagrel.judgments") == [("Ann", True)]
    assert ann.token not in str(learned.sql("select t::text from tagrel.tokens t"))


def test_a_judgment_has_a_reviewer_through_every_front(learned, client_of, tmp_path):
    (table := tmp_path / "answers.csv").write_text("image,tag,relevant\ndog/22,dog,1\n")
    learned.sql("insert into tagrel.judgments values ('dog/20', 'dog', true)")
    learned.sql("set local tagrel.reviewer = 'Sam'; insert into tagrel.judgments values ('dog/21', 'dog', true)")
    learned.run("import", "judgments", table, env={"TAGREL_REVIEWER": "Cli"})
    client_of(learned, reviewer="Web").post("/api/v1/tags/add", json={"tag": "dog", "examples": ["dog/23"]})
    role = learned.value("select session_user")
    assert [row["reviewer"] for row in learned.table("judgments", "--since", "2000-01-01")] == [
        "Web",
        "Cli",
        "Sam",
        role,
    ]
    learned.sql(
        "set local tagrel.reviewer = 'Eve'; update tagrel.judgments set relevant = false where reviewer = 'Sam'"
    )
    assert said(learned)[-1] == ("Eve", False)


def test_revoking_and_signing_out_end_a_session(person, server, learned):
    ann = person("Ann")
    for token, end in (("admin-secret", "sign out"), (ann.token, "sign out"), (ann.token, "revoke")):
        browser, thief = server(), server()
        browser.post("/sign-in", data={"token": token})
        thief.cookies = browser.cookies
        assert thief.get("/api/v1/status").status_code == 200
        if end == "revoke":
            assert server().delete("/api/v1/tokens?name=Ann", headers=ADMIN).status_code == 204
        else:
            browser.post("/sign-out")
        assert thief.get("/api/v1/status").status_code == 401
    assert ann.get("/api/v1/status").status_code == 401


def test_changing_the_servers_token_ends_its_sessions(server, client_of, learned):
    before, after = server(), client_of(learned, admin_token=SecretStr("another"))
    before.post("/sign-in", data={"token": "admin-secret"})
    after.cookies = before.cookies
    assert [client.get("/api/v1/status").status_code for client in (before, after)] == [200, 401]


def test_guessing_is_throttled_and_a_signed_in_browser_goes_on(server):
    client = server()
    client.post("/sign-in", data={"token": "admin-secret"})

    def status(token):
        return client.get("/api/v1/status", headers={"Authorization": f"Bearer {token}"}).status_code

    assert {status("an old one") for _ in range(20)} == {401}
    assert [status(f"{tokens.PREFIX * (number % 2)}guess{number}") for number in range(10)] == [401] * 9 + [429]
    assert status("admin-secret") == client.post("/sign-in", data={"token": "admin-secret"}).status_code == 429
    assert client.get("/api/v1/status").status_code == 200


def test_saving_twice_stores_one_answer_and_withdrawing_spares_a_colleagues(person, server, learned):
    ann, bob = person("Ann"), person("Bob")
    first, again = say(ann, True).json(), say(ann, True).json()
    assert (first["added"], again["added"], again["ids"]) == (1, 0, first["ids"])
    say(bob, False)
    assert bob.delete(f"/api/v1/judgments/{first['ids'][0]}").status_code == 403
    assert bob.delete("/api/v1/judgments", params=PAIR | {"reviewer": "Ann"}).status_code == 403
    assert [bob.delete("/api/v1/judgments", params=PAIR).status_code for _ in range(2)] == [204, 404]
    assert said(learned) == [("Ann", True)]
    ann.post("/api/v1/judgments", json=[PAIR | {"relevant": False}, PAIR | {"relevant": True}])
    assert said(learned)[-1] == ("Ann", True)
    say(bob, False)
    assert server().delete("/api/v1/judgments", params=PAIR, headers=ADMIN).status_code == 204
    assert said(learned) == []


def test_two_people_get_different_cards_until_one_leaves(person, learned):
    def cards(client):
        return [pair["image"] for pair in client.get("/api/v1/review?queue=missing&tag=dog&limit=5").json()["results"]]

    ann, bob = person("Ann"), person("Bob")
    hers, his = cards(ann), cards(bob)
    assert len({*hers, *his}) == 10
    assert cards(ann) == hers
    assert "Other people have the cards" in person("Cy").get("/review?queue=missing&tag=dog").text
    learned.sql("update tagrel.dealt_cards set expires_at = now()")
    assert cards(bob) == hers


def test_a_tab_keeps_its_cards_when_it_is_dealt_more(person, learned):
    def cards(client, **parameters):
        page = client.get("/review", params={"queue": "uncertain", "tag": "dog", "limit": 4, **parameters}).text
        return set(re.findall(r'data-image="([^"]+)"', page))

    ann, bob = person("Ann"), person("Bob")
    hers = cards(ann)
    ann.post("/cards", json={"reviewer": "Ann", "tab": "one", "cards": [[key, "dog"] for key in hers]})
    assert cards(ann, tab="one", queue="missing") - hers  # as after a retraining, the queue now begins with others
    assert not hers & (cards(bob) | cards(ann, tab="two"))
    ann.post("/cards", json={"reviewer": "Ann", "tab": "one", "leaving": True})
    late = {"presses": [PAIR | {"id": "1"}], "cards": [[key, "dog"] for key in hers]}
    assert ann.post("/cards", json={"reviewer": "Ann", "tab": "one", **late}).status_code == 200
    assert hers & cards(ann, tab="three")


def test_a_press_counts_once_for_its_own_reviewer_and_its_undo_leaves_no_trace(person, learned):
    def press(client, reviewer, **fields):
        return client.post("/cards", json={"reviewer": reviewer, "presses": [PAIR | fields]}).status_code

    ann, bob = person("Ann"), person("Bob")
    assert press(bob, "Ann", id="1", relevant=True) == press(person("Rea", "reader"), "Rea", id="1") == 401
    assert press(ann, "Ann", id="1", relevant=True, box=[0, 0, 0.5, 0.5]) == 200
    say(bob, False)
    before = learned.sql("select * from tagrel.judgments order by id")
    press(ann, "Ann", id="2")
    press(ann, "Ann", id="1", relevant=True)
    assert said(learned) == [("Bob", False)]
    press(ann, "Ann", id="3", undoes="2")
    assert learned.sql("select * from tagrel.judgments order by id") == before


def test_a_disagreement_is_queued_until_someone_answers_again(person, learned):
    ann, bob = person("Ann"), person("Bob")
    say(ann, False)
    say(ann, True)
    assert learned.sql("table tagrel.disagreements") == []
    say(bob, False, tag="DOG")
    assert learned.sql("table tagrel.disagreements") == [("dog/25", "dog", ["Ann"], ["Bob"], False, False)]
    assert "Yes</b> from Ann" in ann.get("/review?queue=disputed").text
    say(ann, True)
    assert ann.get("/api/v1/review?queue=disputed").json()["results"] == []
    [listed] = ann.get("/api/v1/judgments/disagreements").json()["results"]
    assert (listed["verdict"], listed["settled"]) == (True, True)


def test_taking_back_a_session_restores_the_models_and_keeps_other_peoples_work(person, server, learned):
    ann, bob = person("Ann"), person("Bob")
    say(ann, True)
    learned.settle()
    before = learned.results()[2:4]
    for number in range(12):
        say(bob, True, image=f"cat/{number}")
        say(bob, True, image=f"tree/{number}", tag="oak")
    learned.settle()
    assert learned.results()[2:4] != before
    assert "Take back" in server().get("/history", headers=ADMIN).text
    assert [row["reviewer"] for row in ann.get("/api/v1/judgments?tag=oak").json()["results"]] == ["Bob"] * 12
    taken = server().post("/api/v1/judgments/take-back", json={"reviewer": "Bob"}, headers=ADMIN)
    assert taken.json() == {"judgments": 24}
    learned.settle()
    assert said(learned) == [("Ann", True)]
    assert learned.results()[2:4] == before
    reasons = learned.column("select reason from tagrel.model_versions where tag = 'dog' and state = 'rejected'")
    assert reasons == ["it learned from judgments or decisions that were taken back"]


def test_a_burst_of_review_makes_one_version(learned):
    learned.configure(review_pause_seconds=3600)
    for number in range(20, 25):
        learned.sql("insert into tagrel.judgments values (:key, 'dog', true)", key=f"dog/{number}")
        for _ in range(5):
            learned.step()
    assert learned.versions()["dog"] == 1
    learned.sql("update tagrel.judgments set judged_at = judged_at - interval '1 hour'")
    learned.settle()
    assert learned.versions()["dog"] == 2


def test_review_never_prunes_the_version_from_before_it(learned):
    learned.configure(keep_versions=1)
    for number in range(20, 24):
        learned.sql("insert into tagrel.judgments values (:key, 'dog', true)", key=f"dog/{number}")
        learned.settle()
    assert learned.column("select version from tagrel.model_versions where tag = 'dog' order by 1") == [1, 2, 4, 5]
