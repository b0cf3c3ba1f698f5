"""Reviewers in real browsers: on one pair, on a bad network, behind a TLS proxy, and in an audit."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest
import trustme
from playwright.sync_api import expect

from tests.service import eventually, subjects
from tests.web.browsing import judgments, serving, shown

ADMIN = "admin-secret"


@pytest.fixture(scope="module")
def _site(new_service, _shop_template):
    with new_service(template=_shop_template, admin_token=ADMIN) as service:
        service.add_vectors(
            {key: ([*vector, *[0] * 16], tags) for key, (vector, tags) in subjects(["dog"], 70, 20).items()}
        )
        service.settle()
        service.tokens = {name: service.run("tokens", "add", name).stdout.split()[0] for name in ("Ann", "Bob")}
        with serving(service):
            yield service


@pytest.fixture
def site(_site):
    yield _site
    _site.sql("delete from tagrel.judgments; delete from tagrel.dealt_cards")


@pytest.fixture
def signed_in(visit, site):
    def sign_in(name, path, address=site.address, **options):
        page = visit(address, **options)
        page.goto(path)
        page.get_by_label("Token").fill(site.tokens.get(name, ADMIN))
        page.keyboard.press("Enter")
        page.wait_for_url(address + path)
        return page

    return sign_in


def intercept_judgments(page, handler, **options):
    """On a busy machine, a page that is open already may send its next request past a new route. A fresh one cannot."""
    page.route("**/judgments", handler, **options)
    page.reload()


def said(site):
    return site.sql("select reviewer, relevant from tagrel.judgments order by id")


def test_two_people_on_one_pair_keep_their_own_answers_and_see_that_they_differ(signed_in, site):
    ann, bob = (signed_in(name, "/image?key=dog%2F0") for name in ("Ann", "Bob"))
    ann.get_by_role("button", name="Accept dog").click()
    eventually(lambda: said(site) == [("Ann", True)])
    bob.get_by_role("button", name="Reject dog").click()
    eventually(lambda: said(site) == [("Ann", True), ("Bob", False)])
    ann.goto("/review?queue=disputed")
    expect(ann.locator(".card")).to_contain_text("Yes from Ann. No from Bob.")
    expect(bob.get_by_role("button", name="Reject dog")).to_have_attribute("aria-pressed", "true")
    bob.get_by_role("button", name="Reject dog").click()
    eventually(lambda: said(site) == [("Ann", True)])


def test_two_people_on_one_queue_get_different_cards(signed_in):
    ann, bob = (shown(signed_in(name, "/review?queue=missing&tag=dog")) for name in ("Ann", "Bob"))
    assert len(ann) == len(bob) == len(set(ann + bob)) / 2 == 24


def test_a_lost_response_stores_one_answer_and_undo_survives_a_missing_one(signed_in, site):
    page = signed_in("Ann", "/review?queue=missing&tag=dog")
    intercept_judgments(page, lambda route: (route.fetch(), route.abort()), times=1)
    first, second = shown(page)[:2]
    page.keyboard.press("y")
    expect(page.locator("#unsaved")).to_contain_text("1 answer is not saved yet")
    expect(page.locator("#unsaved")).to_be_hidden()
    page.keyboard.press("n")
    eventually(lambda: judgments(site, "dog") == [(first, True), (second, False)])
    site.sql("delete from tagrel.judgments where not relevant")
    page.keyboard.press("u")
    page.keyboard.press("u")
    eventually(lambda: not judgments(site, "dog"))
    assert "Not" not in page.locator("#toast").inner_text()


def test_answers_given_while_the_server_is_away_outlast_a_reload(signed_in, site):
    page = signed_in("Ann", "/review?queue=missing&tag=dog")
    intercept_judgments(page, lambda route: route.abort())
    keys = shown(page)[:3]
    for key in "yny":
        page.keyboard.press(key)
    expect(page.locator("#unsaved")).to_contain_text("3 answers are not saved yet")
    page.reload()
    assert not said(site)
    page.unroute("**/judgments")
    eventually(lambda: judgments(site, "dog") == list(zip(keys, (True, False, True), strict=True)))


def test_keys_on_the_last_card_leave_its_verdict_and_c_takes_the_correction(signed_in, site):
    page = signed_in("Ann", "/review?queue=doubtful&tag=colour%3Ared")
    assert shown(page) == ["blue/boot/15"]
    for key in "cyn":
        page.keyboard.press(key)
    expect(page.get_by_text("No doubtful tags are left")).to_be_visible()
    assert site.sql("select image_key, tag, relevant from tagrel.judgments") == [("blue/boot/15", "colour:blue", True)]


def test_going_back_finds_the_tally_the_place_and_the_undo(signed_in, site):
    page = signed_in("Ann", "/review?queue=missing&tag=dog")
    keys = shown(page)
    page.keyboard.press("y")
    eventually(lambda: said(site))
    page.keyboard.press("Enter")
    page.wait_for_url("**/image?*")
    page.go_back()
    expect(page.locator("#accepted")).to_have_text("1")
    assert (shown(page), shown(page, ".card:focus")) == (keys, [keys[1]])
    page.keyboard.press("u")
    eventually(lambda: not said(site))


def test_a_short_queue_ends_only_at_its_end_and_a_screen_is_answered_at_once(signed_in, site):
    page = signed_in("Ann", "/review?queue=missing&tag=type%3Ahat", viewport={"width": 1280, "height": 1600})
    count = len(shown(page))
    assert 2 < count < 24
    with page.expect_response("**/review?*limit=*"):
        page.keyboard.press("n")
    expect(page.locator("#end")).to_be_hidden()
    page.get_by_role("button", name="Accept all").click()
    expect(page.get_by_text("No likely tags are missing")).to_be_visible()
    assert said(site) == [("Ann", False)] + [("Ann", True)] * (count - 1)
    page.get_by_role("button", name="Undo").click()
    eventually(lambda: said(site) == [("Ann", False)])


def test_an_accepted_search_card_is_lit_after_a_reload_and_a_press_withdraws(signed_in, site):
    page = signed_in("Ann", "/?tag=dog")
    accept = page.locator(".card[data-image='dog/30']").get_by_role("button", name="Accept dog")
    accept.click()
    eventually(lambda: said(site))
    page.reload()
    expect(accept).to_have_attribute("aria-pressed", "true")
    accept.click()
    eventually(lambda: not said(site))


def test_an_audit_hides_its_opinion_and_ends_in_a_plot(signed_in, site):
    page = signed_in("admin", "/audits")
    page.get_by_label("Right at least").select_option("0.8")
    page.get_by_label("Only this tag").fill("dog")
    page.get_by_label("Also later uploads").check()
    page.get_by_role("button", name="Start audit").click()
    page.wait_for_url("**/audit?*")
    assert set(page.locator(".card .caption").all_inner_texts()) == {"dog"}
    while page.wait_for_selector("#result, .card:focus:not([data-verdict])").get_attribute("id") != "result":
        page.keyboard.press("y")
    expect(page.get_by_role("img", name="Precision against coverage")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Standing audit of the tag dog")
    assert site.value("select count(*) from tagrel.certified") == 50 > len(said(site))


@contextmanager
def tls_proxy(address):
    """Ends TLS on loopback and passes the bytes on, with no header that says so."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection(("127.0.0.1", urlsplit(address).port)) as inner,
            ):
                while ready := select.select([outer, inner], [], [], 30)[0]:
                    if not (data := ready[0].recv(1 << 16)):
                        return
                    (inner if ready[0] is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"https://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_signing_in_and_out_behind_a_tls_proxy(signed_in, site):
    with tls_proxy(site.address) as address:
        page = signed_in("Bob", "/review?queue=missing&tag=dog", address, ignore_https_errors=True)
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.keyboard.press("y")
        eventually(lambda: said(site) == [("Bob", True)])
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{address}/sign-in")
        page.context.add_cookies([cookie])
        page.goto("/review")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
