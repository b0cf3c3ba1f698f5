"""Reviewers in real browsers: on one pair, on a bad network, behind a TLS proxy, and in an audit."""

import csv
import select
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit

import pytest
import trustme
from playwright.sync_api import expect

from tagrel_index.store.review import tokens
from tests.service import subjects
from tests.web.browsing import eventually, judgments, serving_in_a_thread, session, shown

ADMIN = "admin-secret"
DOGS = "/review?queue=missing&tag=dog"
DESK = {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def _site(new_service, _shop_template):
    with new_service(template=_shop_template, admin_token=ADMIN) as service:
        service.add_vectors(
            {key: ([*vector, *[0] * 16], tags) for key, (vector, tags) in subjects(["dog"], 70, 20).items()}
        )
        service.sql("select tagrel.add_field('type')")
        service.settle()
        with service.engine.begin() as db:
            service.tokens = {name: tokens.issue(db, name, "reviewer") for name in ("Ann", "Bob")}
        with serving_in_a_thread(service):
            yield service


@pytest.fixture
def site(_site):
    yield _site
    _site.sql("select tagrel.drop_audit(audit_id) from tagrel.audits")
    _site.sql("delete from tagrel.judgments; delete from tagrel.dealt_cards")


@pytest.fixture(scope="module")
def _browser_of(browser, _site):
    """Each person keeps one tab for all the tests, so that the scripts are fetched once."""
    with ExitStack() as sessions:
        yield cache(lambda name: sessions.enter_context(session(browser, _site.address)))


@pytest.fixture
def signed_in(_browser_of, site):
    used = set()

    def sign_in(name, path, viewport=DESK):
        used.add(page := _browser_of(name))
        page.set_viewport_size(viewport)
        if not page.context.cookies():
            page.request.post("/sign-in", form={"token": site.tokens.get(name, ADMIN)}, max_redirects=0)
        page.goto(path)
        return page

    yield sign_in
    for page in used:
        page.unroute_all(behavior="ignoreErrors")
        for other in page.context.pages[1:]:
            other.close()
        page.goto("/api/v1/health")  # A page without scripts, which stores nothing more when it is left.
        page.evaluate("sessionStorage.clear(), localStorage.clear()")
        trouble, page.trouble = page.trouble, []
        assert not trouble


def intercept_presses(page, handler):
    """On a busy machine, a page that is open already may send its next request past a new route. A fresh one cannot."""
    page.route("**/cards", lambda route: handler(route) if presses_in(route.request) else route.continue_())
    page.reload()


def presses_in(request):
    return request.url.endswith("/cards") and (request.post_data_json or {"presses": True})["presses"]


def card_of(page, key):
    return page.locator(f".card[data-image='{key}']")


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


def test_two_people_and_two_tabs_on_one_queue_get_different_cards(signed_in, site):
    ann = signed_in("Ann", DOGS)
    hers = shown(ann)
    ann.reload()
    assert shown(ann) == hers
    his = shown(signed_in("Bob", DOGS))
    assert len(hers) == len(his) == len(set(hers + his)) / 2 == 24
    second_tab = ann.context.new_page()
    second_tab.goto(DOGS)
    expect(second_tab.locator(".card")).to_have_count(2)
    expect(second_tab.locator(".card:focus")).to_have_count(1)
    assert len({*hers, *his, *shown(second_tab)}) == 50


def test_answers_outlive_their_tab_and_a_sign_out(signed_in, site):
    page = signed_in("Ann", "/history")
    tab = page.context.new_page()
    tab.goto(DOGS)
    with tab.expect_request(presses_in) as request:
        tab.keyboard.press("Shift+Y")
    count = int(tab.locator("#accepted").inner_text())
    tab.keyboard.press("n")
    tab.close()
    assert len(presses_in(request.value)) == count > 4
    eventually(lambda: said(site) == [("Ann", True)] * count + [("Ann", False)])

    # Whatever that tab could not confirm is sent again now, and must not bring back what was withdrawn since.
    site.sql("delete from tagrel.judgments")
    page.goto(DOGS)
    page.wait_for_function("() => !localStorage.length")
    expect(page.locator(".card[data-verdict]")).to_have_count(0)
    page.keyboard.press("Shift+N")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert said(site) == [("Ann", False)] * count


def test_a_lost_response_stores_one_answer_and_undo_survives_a_missing_one(signed_in, site):
    page = signed_in("Ann", DOGS)
    is_lost = iter([True])
    intercept_presses(page, lambda route: (route.fetch(), route.abort()) if next(is_lost, False) else route.continue_())
    first, second = shown(page)[:2]
    page.keyboard.press("y")
    expect(page.locator("#unsaved")).to_contain_text("1 answer is not saved yet")
    expect(page.locator("#unsaved")).to_be_hidden()
    page.unroute("**/cards")
    page.keyboard.press("n")
    eventually(lambda: judgments(site, "dog") == [(first, True), (second, False)])
    site.sql("delete from tagrel.judgments where not relevant")
    page.keyboard.press("u")
    page.keyboard.press("u")
    eventually(lambda: not judgments(site, "dog"))
    assert "Not" not in page.locator("#toast").inner_text()


def test_a_refused_press_does_not_take_the_others_with_it(signed_in, site):
    page = signed_in("Ann", DOGS)
    keys = shown(page)[:3]
    presses = [{"image": key, "tag": tag, "relevant": True} for key, tag in zip(keys, ["dog", "", "dog"], strict=True)]
    outbox = page.locator("script[src]").get_attribute("src").replace("app.js", "outbox.js")
    page.evaluate("async ([outbox, presses]) => presses.forEach((await import(outbox)).post)", [outbox, presses])
    page.reload()
    expect(page.locator("#toast")).to_contain_text("Not saved")
    eventually(lambda: judgments(site, "dog") == [(keys[0], True), (keys[2], True)])


def test_answers_given_while_the_database_is_away_outlast_a_reload(signed_in, site):
    page = signed_in("Ann", DOGS)
    keys = shown(page)[:3]
    with site.failing("presses", error="query_canceled"):
        for key in "yny":
            page.keyboard.press(key)
        expect(page.locator("#unsaved")).to_contain_text("3 answers are not saved yet")
        page.reload()
        expect(page.locator("#unsaved")).to_contain_text("3 answers are not saved yet")
        page.goto("/api/v1/health")
        assert not said(site)
    page.goto("/history")  # Any page sends them.
    expect(page.locator("#answers tbody tr")).to_have_count(3)
    assert judgments(site, "dog") == list(zip(keys, (True, False, True), strict=True))


def test_keys_on_the_last_card_leave_its_verdict_and_c_takes_the_correction(signed_in, site):
    page = signed_in("Ann", "/review?queue=doubtful&tag=colour%3Ared")
    assert shown(page) == ["blue/boot/15"]
    for key in "cyn":
        page.keyboard.press(key)
    expect(page.get_by_text("No doubtful tags are left")).to_be_visible()
    assert site.sql("select image_key, tag, relevant from tagrel.judgments") == [("blue/boot/15", "colour:blue", True)]


def test_what_is_lit_on_a_card_is_what_is_stored(signed_in, site):
    page = signed_in("Ann", "/review?queue=doubtful&tag=colour%3Ared")
    lit, values = page.locator(".card [aria-pressed=true]"), page.get_by_label("Another colour")

    def assert_stored(*answers, buttons, value=""):
        eventually(lambda: site.sql("select tag, relevant from tagrel.judgments order by id") == list(answers))
        expect(lit).to_have_count(buttons)
        expect(values).to_have_value(value)

    for key in ("c", "ArrowLeft", "n"):
        page.keyboard.press(key)
    assert_stored(("colour:red", False), buttons=1)
    page.keyboard.press("u")
    assert_stored(("colour:blue", True), buttons=2, value="colour:blue")
    values.select_option("green")
    assert_stored(("colour:green", True), buttons=1, value="colour:green")
    lit.click()
    assert_stored(buttons=0)


def test_any_value_of_a_field_is_typed_or_chosen_and_a_replaced_one_can_be_given_again(signed_in, site):
    page = signed_in("Ann", "/image?key=red/hat/0")
    colour = page.get_by_label("colour", exact=True)

    def assert_colour(tag):
        expect(page.get_by_role("button", name=f"Accept {tag}")).to_have_attribute("aria-pressed", "true")
        expect(page.locator(".yes[aria-pressed=true]")).to_have_count(1)
        expect(colour).to_have_value(tag)
        sql = "select tag from tagrel.image_tags where image_key = 'red/hat/0' and shown order by 1"
        assert site.column(sql) == [tag, "type:hat"]

    page.get_by_label("Add a tag").fill("Green")
    page.keyboard.press("Enter")
    assert_colour("colour:green")
    colour.select_option("blue")
    page.get_by_role("button", name="Set colour").click()
    assert_colour("colour:blue")

    # In a declared field a later yes overrules an earlier one, with no word said against that.
    answers = "select 'red/hat/0', unnest(array['type:hat', 'type:boot']), true, 'Ann'"
    site.sql(f"insert into tagrel.judgments (image_key, tag, relevant, reviewer) {answers}")
    page.reload()
    page.get_by_role("button", name="Accept type:hat", pressed=False).click()
    expect(page.get_by_label("type", exact=True)).to_have_value("type:hat")
    expect(page.get_by_role("button", name="Accept type:boot")).to_have_attribute("aria-pressed", "false")


def test_back_shows_what_was_withdrawn_or_removed_meanwhile(signed_in, site):
    site.add_vectors(
        {"dog/3 spare": (site.value("select vector from tagrel.user_vectors where image_key = 'dog/0'"), ["dog"])}
    )
    page = signed_in("admin", "/?tag=dog&key_prefix=dog/3")
    accepted = card_of(page, "dog/30")
    accepted.locator(".yes").click()
    expect(accepted.locator(".badge")).to_have_text("Accepted")
    page.goto("/history")
    page.get_by_role("button", name="Withdraw").click()
    eventually(lambda: not said(site))
    page.go_back()
    expect(accepted.locator(".badge")).to_have_text("Found")
    accepted.focus()
    page.keyboard.press("y")
    eventually(lambda: said(site))

    card_of(page, "dog/3 spare").locator(".photo").click()
    page.get_by_role("button", name="Remove this image").click()
    page.wait_for_url(f"{site.address}/")
    page.go_back()
    expect(page.locator("main")).to_contain_text("There is no image “dog/3 spare”")
    page.go_back()
    expect(page.locator(".card[inert]")).to_have_attribute("data-image", "dog/3 spare")


def test_back_to_the_front_page_finds_the_same_place(signed_in):
    page = signed_in("Ann", "/")
    photo = page.locator(".photo").nth(45)
    photo.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    photo.click()
    expect(page.locator(".stage")).to_be_visible()
    page.go_back()
    expect(page.locator(".card").nth(45)).to_be_focused()
    assert page.evaluate("scrollY") == place > 1000


def test_going_back_finds_the_tally_the_place_and_the_undo(signed_in, site):
    page = signed_in("Ann", DOGS)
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
    page = signed_in("Ann", "/?tag=dog&key_prefix=dog/3")
    accept = page.locator(".card[data-image='dog/30']").get_by_role("button", name="Accept dog")
    accept.click()
    eventually(lambda: said(site))
    page.reload()
    expect(accept).to_have_attribute("aria-pressed", "true")
    accept.click()
    eventually(lambda: not said(site))
    expect(card_of(page, "dog/30").locator(".badge")).to_have_text("Found")


def answer_until(page, selector, key):
    while page.wait_for_selector(f"{selector}, .card:focus:not([data-verdict])").get_attribute("data-image"):
        page.keyboard.press(key)


def test_an_audit_hides_its_opinion_and_ends_in_a_plot(signed_in, site):
    page = signed_in("admin", "/audits")
    page.get_by_label("Right at least").select_option("0.8")
    page.get_by_label("Only this tag").fill("dog")
    page.get_by_label("Also later uploads").check()
    page.get_by_role("button", name="Start audit").click()
    page.wait_for_url("**/audit?*")
    assert set(page.locator(".card .caption").all_inner_texts()) == {"dog"}
    [skipped] = shown(page, ".card:focus")
    page.keyboard.press("ArrowRight")
    answer_until(page, "#skipped:visible", "y")
    page.get_by_role("button", name="Go to the skipped card").click()
    assert shown(page, ".card:focus") == [skipped]
    answer_until(page, "#result", "y")
    expect(page.get_by_role("img", name="Precision against coverage")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Standing audit of the tag dog")
    assert site.value("select count(*) from tagrel.certified") == 50 > len(said(site))
    page.get_by_role("link", name="See the 50 certified").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("50 certified suggestions")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["image"] for row in rows] == shown(page)
    assert set(shown(page)) == set(site.column("select image_key from tagrel.certified"))


def test_an_audit_that_proves_nothing_offers_a_lower_target(signed_in, site):
    audit = site.value("select tagrel.start_audit(0.99, tag => 'dog', key_prefix => 'dog/', max_judgments => 10)")
    answers = "select image_key, tag, row_number() over () > 1 from tagrel.audit_queue where audit_id = :audit"
    site.sql(f"insert into tagrel.judgments {answers}", audit=audit)
    page = signed_in("admin", f"/audit?id={audit}")
    expect(page.get_by_role("link", name="Improve the models by review")).to_be_visible()
    page.get_by_role("button", name="Ask for 80% instead").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Audit of the tag dog under dog/, at 80%")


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


def test_signing_in_and_out_behind_a_tls_proxy(visit, site):
    with tls_proxy(site.address) as address:
        page = visit(address, ignore_https_errors=True)
        page.goto(DOGS)
        page.get_by_label("Token").fill(site.tokens["Bob"])
        page.keyboard.press("Enter")
        page.wait_for_url(address + DOGS)
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.keyboard.press("y")
        eventually(lambda: said(site) == [("Bob", True)])
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{address}/sign-in")
        page.context.add_cookies([cookie])
        page.goto("/review")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
