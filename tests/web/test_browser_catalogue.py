"""An editor of a catalogue in a real browser. The tests share one collection, one server and one tab.

The field `colour` has the values red, green and blue, so the yellow pictures have none. No worker runs.
"""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tagrel_index.web.pages import search, typed
from tagrel_index.web.server import serving
from tests.service import colour_image, eventually
from tests.web.browsing import judgments, session, shown

ADMIN = "admin-secret"
LONG_NAME = "Rindfleischetikettierungsüberwachungsaufgabenübertragungsgesetz"
# Nothing if the page fits, and otherwise the start of each element whose content sticks out.
TOO_WIDE = """() => document.documentElement.scrollWidth > innerWidth && [...document.querySelectorAll("body, body *")]
    .filter((element) => element.scrollWidth > element.clientWidth + 1).map((element) => element.outerHTML.slice(0, 80))
"""
COPIES = ("old/IMG_0412.png", "new/IMG_0412 copy.png", "new/third.png")


@pytest.fixture(scope="module")
def site(colours):
    with colours(admin_token=ADMIN) as service:
        for key in COPIES:
            service.sql(
                "select tagrel.add_image(:key, content => :content)", key=key, content=colour_image("green", 77)
            )
        service.sql(
            """
            select tagrel.add_field('colour', '{red,green,blue}');
            insert into tagrel.user_tags values ('red/1', 'lighthouse'), ('red/2', :long), ('new/third.png', 'spare'),
                ('red/3', 'Short'), ('red/4', 'Short'), ('red/5', 'Shorts');
            insert into tagrel.user_tags
            select 'blue/1', 'size ' || n || suffix from generate_series(1, 55) n,
                unnest('{" kg","-kg"}'::text[]) suffix
            """,
            long=LONG_NAME,
        )
        service.settle()
        service.sql("select tagrel.start_audit(0.5)")
        while service.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue"):
            pass
        with serving(service.settings, service.engine, "127.0.0.1", 0) as (service.address, _):
            yield service


@pytest.fixture(scope="module")
def _page(browser, site):
    with session(browser, site.address) as page:
        page.request.post("/sign-in", form={"token": ADMIN}, max_redirects=0)
        # Fetching sixty previews for each page is slow, and the pages must fit without them too.
        browser_itself = page.context.new_cdp_session(page)
        browser_itself.send("Network.enable")
        browser_itself.send("Network.setBlockedURLs", {"urls": ["*/previews?*"]})
        yield page


@pytest.fixture
def page(_page):
    _page.set_viewport_size({"width": 1280, "height": 800})
    _page.questions, _page.agrees = [], True
    return _page


def search_for(page, text):
    page.get_by_label("Search", exact=True).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def refused_question(page, button):
    """What a press of the button asks. The answer is no."""
    page.agrees = False
    with page.expect_event("dialog") as asked:
        button.click()
    page.agrees = True
    return asked.value.message


def test_a_search_says_how_many_it_finds_and_downloads_them_all(page, site):
    page.goto("/?not=blue&facets=true")
    keys = site.column("select image_key from tagrel.search(none_of => '{blue}', max_rows => null)")
    assert len(keys) > len(shown(page))
    expect(page.locator("#count")).to_have_text(f"{len(keys)} results")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert [line.split(",")[0] for line in Path(download.value.path()).read_text().splitlines()[1:]] == keys

    page.goto("/?tag=blue&facets=true")
    page.get_by_text("95 more").click()
    page.locator(".more .chip").last.click()
    expect(page.locator("#count")).to_have_text("1 result")


def test_a_name_finds_its_file_or_the_nearest_and_never_a_dead_end(page, monkeypatch):
    for module in (typed, search):  # With a text model, a mistyped name could pass for a phrase.
        monkeypatch.setattr(module, "reads_phrases", lambda *_: True)
    page.goto("/?q=img_0412")
    assert shown(page) == ["old/IMG_0412.png"]
    expect(page.locator(".verdicts, .card[data-tag]")).to_have_count(0)

    page.goto("/?q=IMG_0421.png")
    expect(page.locator(".unknown h2")).to_have_text("No tag or file has the name “IMG_0421.png”")
    expect(page.locator(".matches a")).to_have_text(["old/IMG_0412.png"])
    assert "text=sunset" in page.request.get("/?q=sunset", max_redirects=0).headers["location"]

    page.goto("/?tag=red&min_probability=0.9")
    search_for(page, "ligthouse")
    assert shown(page) == []
    page.locator(".unknown").get_by_role("link", name="lighthouse").click()
    expect(page.locator(".slider output")).to_have_text("90%")
    page.get_by_role("link", name="Take any probability").click()
    expect(page.locator(".card")).to_have_attribute("data-image", "red/1")


def test_what_would_lapse_or_merge_is_said_first(page, site):
    site.sql("delete from tagrel.images where key = (select max(image_key) from tagrel.certified)")
    for _ in range(3):  # Newer audits that certify nothing must not hide this one.
        site.sql("insert into tagrel.audit_records (min_precision, max_judgments) values (0.9, 10)")
    pairs = site.value("select count(*) from tagrel.certified")
    page.goto("/")
    expect(page.locator("#certified p").first).to_contain_text(f": {pairs} suggestions can be accepted unseen")

    for box in page.locator(".pick").all()[:5]:
        box.check()
    page.get_by_label("Name of the tag").fill("Red")
    question = refused_question(page, page.get_by_role("button", name="Start tag"))
    assert "The tag “red” exists already, with 21 tagged images" in question
    assert not any(key.startswith("yellow") for key, _ in judgments(site, "Red") + judgments(site, "red"))
    page.get_by_role("button", name="Clear").click()

    page.goto("/tag?name=red")
    for name in ("Retrain", "Block"):
        assert f"{pairs} suggestions of audit 1" in refused_question(page, page.get_by_role("button", name=name))
    assert site.value("select count(*) from tagrel.certified") == pairs


def test_every_proposal_is_reached_and_one_is_turned_round(page, site):
    page.goto("/proposals?page=2")
    expect(page.locator("#aliases tr")).to_have_count(6)
    page.get_by_role("link", name="Previous").click()
    page.locator("tr", has_text="Shorts").get_by_role("button", name="Merge the other way").click()
    expect(page.locator("#toast")).to_have_text("Merged")
    assert "The tag “Short” will be merged into “Shorts”" in page.questions[0]
    assert site.value("select tagrel.spelling('Short')") == "Shorts"


def test_a_field_is_filled_in_from_its_page(page, site):
    missing = site.column("select image_key from tagrel.missing_values order by image_id")
    page.goto("/fields")
    page.get_by_role("link", name=f"{len(missing)} of ").click()
    expect(page.locator(".card")).to_have_count(len(missing))
    page.get_by_role("link", name="Fill it in").click()
    expect(page.locator("#lapsing")).to_contain_text("audit 1")
    card = page.locator(".card").first
    other = "green" if card.get_attribute("data-tag") == "blue" else "blue"
    card.locator("select").select_option(other)
    eventually(lambda: page.title() and (missing[0], True) in judgments(site, other))
    page.goto("/field?name=colour")
    expect(page.locator("#count")).to_have_text(f"{len(missing) - 1} items")


def test_a_copy_is_set_apart_and_another_is_kept(page, site):
    page.goto("/duplicates?key=new/third.png")
    page.locator(".card", has_text="copy.png").get_by_role("button", name="Not a copy").click()
    expect(page.locator("#separated")).to_contain_text("new/IMG_0412 copy.png")
    page.locator(".card", has_text="old/").get_by_role("button", name="Keep only this").click()
    expect(page.get_by_role("heading", name="It has no copies")).to_be_visible()
    assert "1 other image will be removed" in page.questions[0]
    assert site.sql(
        "select key, tag from tagrel.images left join tagrel.user_tags on image_key = key where key ~ 'png' order by 1"
    ) == [
        ("new/IMG_0412 copy.png", None),
        ("old/IMG_0412.png", "spare"),
    ]


def test_on_a_phone_the_bar_covers_no_first_button_and_no_page_scrolls_sideways_with_large_text(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("/review?queue=unfilled&field=colour")  # Its heading is the longest.
    page.keyboard.press("n")
    expect(page.locator("#learning .notice")).to_be_visible()  # which makes the bar taller
    page.keyboard.press("u")
    bar = page.locator(".review > aside").bounding_box()
    page.goto("/review?queue=unfilled&field=colour")
    card = page.locator(".card").first.bounding_box()
    assert 0 < card["y"] < card["y"] + card["height"] <= bar["y"]
    page.context.new_cdp_session(page).send("Page.setFontSizes", {"fontSizes": {"standard": 32}})
    for path in (
        *("/tags?q=rind", "/fields", "/proposals?page=2", "/duplicates", "/gaps", "/history", "/audits", "/status"),
        *(f"/?tag={LONG_NAME}&facets=true", f"/?tag={LONG_NAME}x", f"/tag?name={LONG_NAME}", "/tag?name=red"),
        *("/review?queue=unfilled&field=colour", "/audit?id=1", "/image?key=red/2", "/"),
    ):
        assert page.goto(path).ok
        assert (wide := page.evaluate(TOO_WIDE)) is False, (path, *wide)
    expect(page.locator("body")).to_have_css("font-size", "30px")
