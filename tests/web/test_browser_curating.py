"""A curator in a real browser. The tests share one collection and one server, and each keeps to its own tags.

No worker runs, so a page changes only when a test calls `settle`.
"""

import re

import pytest
from playwright.sync_api import expect

from tagrel_index.web.pages import typed
from tests.service import colour_image
from tests.web.browsing import eventually, judgments, serving_in_a_thread, session, shown

ADMIN = "admin-secret"
PHONE, DESK = {"width": 360, "height": 700}, {"width": 1280, "height": 800}
LONG_TAG = "articleType:Backpacks and Rucksacks"

# The words that are split over two lines, or that a box hides a part of. A hyphen or a slash may end a line.
UNREADABLE_WORDS = """() => {
    const found = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
        if (!text.parentElement.checkVisibility() || text.parentElement.closest(".unseen, .clip.soft")) continue;
        const box = text.parentElement.closest(".card, .chip, td, .panel, main").getBoundingClientRect();
        for (const word of text.data.matchAll(/[A-Za-z]{2,}/g)) {
            const range = new Range();
            range.setStart(text, word.index), range.setEnd(text, word.index + word[0].length);
            const lines = [...range.getClientRects()];
            if (lines.length > 1 || lines[0]?.right > Math.min(box.right, innerWidth) + 1) found.push(word[0]);
        }
    }
    return found;
}"""


@pytest.fixture(scope="module")
def _site(colours):
    with colours(admin_token=ADMIN) as service:
        service.sql(
            "insert into tagrel.user_tags select key, :tag from tagrel.images where key ~ 'yellow/1'", tag=LONG_TAG
        )
        service.sql("select tagrel.add_tag('private', 'a secret'), tagrel.block_tag('private')")
        service.settle()
        with serving_in_a_thread(service):
            yield service


@pytest.fixture
def site(_site):
    yield _site
    _site.sql("delete from tagrel.judgments; delete from tagrel.dealt_cards")
    _site.sql("delete from tagrel.images where key ~ '^uploads/'")


@pytest.fixture(scope="module")
def _page(browser, _site):
    with session(browser, _site.address) as page:
        yield page


@pytest.fixture
def page(_page, site):
    """One tab serves all the tests, so that the scripts and previews are fetched once."""
    _page.set_viewport_size(DESK)
    if not _page.context.cookies():
        _page.request.post("/sign-in", form={"token": ADMIN}, max_redirects=0)
    _page.questions, _page.agrees = [], True
    yield _page
    _page.evaluate("sessionStorage.clear(), localStorage.clear()")
    trouble, _page.trouble = _page.trouble, []
    assert not trouble


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def centre(element):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def choose_photos(page, **files):
    chosen = [{"name": f"{name}.png", "mimeType": "image/png", "buffer": content} for name, content in files.items()]
    page.set_input_files("[type=file]", chosen)


def add_image(site, key, content):
    site.sql("select tagrel.add_image(:key, content => :content)", key=key, content=content)


def state_of(site, tag):
    return site.sql("select state, description from tagrel.tag_status where tag = :tag", tag=tag)


# Rows stay put


@pytest.mark.parametrize("screen", [PHONE, DESK], ids=["phone", "desk"])
def test_a_second_press_on_the_same_spot_undoes_a_rejection(page, site, screen):
    site.sql("insert into tagrel.user_tags values ('green/25', 'red'), ('green/25', 'blue') on conflict do nothing")
    page.set_viewport_size(screen)
    page.goto("/image?key=green/25")
    rows = page.locator(".relevance")
    order = rows.evaluate_all("rows => rows.map(row => row.id)")
    for tag in ("blue", "green"):  # The server would sort the first below its neighbour, and regroup the second.
        reject = button(page, f"Reject {tag}")
        spot = centre(reject)
        places = rows.evaluate_all("rows => rows.map(row => row.getBoundingClientRect().top)")
        for lit, stored in (("true", [("green/25", tag)]), ("false", [])):
            page.mouse.click(*spot)
            expect(reject).to_have_attribute("aria-pressed", lit)
            assert site.sql("select image_key, tag from tagrel.judgments") == stored
            assert rows.evaluate_all("rows => rows.map(row => row.id)")[: len(order)] == order
            now = rows.evaluate_all("rows => rows.map(row => row.getBoundingClientRect().top)")
            assert now[: len(places)] == pytest.approx(places, abs=1)
    site.sql("delete from tagrel.user_tags where image_key = 'green/25'")


def test_a_row_that_is_removed_leaves_its_place_empty(page, site):
    site.sql("insert into tagrel.judgments select 'red/' || number, 'red', true from generate_series(1, 3) number")
    page.goto("/history")
    spot = centre(button(page, "Withdraw").first)
    page.mouse.click(*spot)
    expect(page.locator("#answers tr[inert]")).to_have_count(1)
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('button')", spot) is None
    assert judgments(site, "red") == [("red/1", True), ("red/2", True)]


def test_a_press_on_a_card_at_the_screens_edge_does_not_scroll_it_away(page, site):
    page.goto("/review?queue=uncertain&tag=red")
    card = page.locator(".card").nth(7)  # The last of the second row, so the next card is below the screen.
    spot = centre(card.locator(".no"))
    page.mouse.click(*spot)
    eventually(lambda: judgments(site, "red"))
    page.mouse.click(*spot)
    eventually(lambda: not judgments(site, "red"))


# A person's own answers, and their place


def test_an_answer_stays_lit_when_a_colleague_agrees_and_in_a_dispute(page, site):
    site.sql(
        """
        insert into tagrel.judgments (image_key, tag, relevant, reviewer) values
            ('red/25', 'red', true, 'admin'), ('red/25', 'red', true, 'Bob'),
            ('red/26', 'red', true, 'Bob'), ('red/26', 'red', false, 'admin')
        """
    )
    for path, key, side in (("/?tag=red", "red/25", ".yes"), ("/review?queue=disputed", "red/26", ".no")):
        page.goto(path)
        own = page.locator(f".card[data-image='{key}'] {side}")
        expect(own).to_have_attribute("aria-pressed", "true")
        own.click()
        eventually(
            lambda key=key: (
                site.column("select reviewer from tagrel.judgments where image_key = :key", key=key) == ["Bob"]
            )
        )


def test_going_back_to_a_search_keeps_the_undo_and_shows_what_was_answered_meanwhile(page, site):
    page.goto("/?tag=green")
    first, second = shown(page)[:2]
    page.locator(".card").first.focus()
    page.keyboard.press("n")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("/image"))
    button(page, "Accept green").click()
    eventually(lambda: judgments(site, "green") == [(first, False), (second, True)])
    page.go_back()
    expect(page.locator(".card:focus")).to_have_attribute("data-verdict", "yes")
    assert shown(page, ".card:focus") == [second]
    page.keyboard.press("u")
    eventually(lambda: judgments(site, "green") == [(second, True)])


def test_a_whole_screen_is_only_the_cards_in_view_and_one_undo_takes_it_back(page, site):
    page.set_viewport_size(PHONE)
    page.goto("/review?queue=uncertain&tag=blue")
    keys = shown(page)
    button(page, "Reject all").click()  # The second row begins on the screen too, but behind the buttons.
    eventually(lambda: judgments(site, "blue") == [(key, False) for key in keys[:2]])
    page.keyboard.press("Shift+Y")
    eventually(lambda: judgments(site, "blue")[2:] == [(key, True) for key in keys[2:6]])
    button(page, "Undo").click()
    eventually(lambda: len(judgments(site, "blue")) == 2)


# Nothing changes unasked


def test_starting_a_name_that_exists_changes_nothing(page, site):
    page.goto("/tags")
    enter(page, "Name of the new tag", "Private")
    expect(page.locator("#toast")).to_contain_text("exists already, and is blocked. Nothing was changed.")
    page.goto("/?key_prefix=red/1")
    page.locator(".pick").first.check()
    enter(page, "Name of the tag", "private")
    page.locator("#toast").get_by_role("link", name="Open the tag").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("private")
    assert (state_of(site, "private"), judgments(site, "private")) == ([("blocked", "a secret")], [])


def test_an_alias_says_what_it_will_merge_and_waits_for_a_yes(page, site):
    site.sql("insert into tagrel.user_tags values ('red/1', 'crimson'), ('red/2', 'crimson')")
    site.sql("select tagrel.block_tag('crimson')")
    page.goto("/tag?name=red")
    page.agrees = False
    enter(page, "Another name", "crimson")
    eventually(lambda: page.title() and page.questions)  # Playwright hears of a question only during a call.
    for said in ("“crimson” will be merged into “red”", "Its 2 tagged images", "“crimson” is blocked now"):
        assert said in page.questions[0]
    assert site.value("select tagrel.spelling('crimson')") == "crimson"
    page.agrees = True
    button(page, "Add alias").click()
    expect(page.locator("#aliases")).to_have_text("crimson")
    assert site.value("select tagrel.spelling('crimson')") == "red"


# What was typed is applied


def test_tags_typed_before_or_after_choosing_photos_are_applied_shown_and_removable(page, site):
    page.goto("/upload")
    field = page.get_by_label("Owner tags for these photos")
    field.fill("lawn")
    choose_photos(page, one=colour_image("green", 90), two=colour_image("green", 91))
    field.fill('gardn, "Rome, Italy"')
    button(page, "Add to the 2 photos just chosen").click()
    card = page.locator(".card", has_text="one.png")
    expect(card.locator(".written .chip")).to_have_text(
        ["lawn", re.compile("gardn|Rome, Italy"), re.compile("gardn|Rome, Italy")]
    )
    button(card, "Remove the tag gardn").click()
    expect(card.locator(".chip[inert]")).to_have_text("gardn")
    assert set(site.sql("select image_key, tag from tagrel.user_tags where image_key ~ '^uploads/'")) == {
        (f"uploads/{name}.png", tag) for name in ("one", "two") for tag in ("lawn", "gardn", "Rome, Italy")
    } - {("uploads/one.png", "gardn")}
    choose_photos(page, one=colour_image("green", 90), two=colour_image("green", 92))
    expect(page.locator("#refused")).to_have_text("one.png is already here. Open it")
    expect(page.locator(".card", has_text="two.png")).to_have_count(2)


def test_a_result_opens_with_the_tag_that_was_searched_for_and_a_file_name_is_none(page, site):
    site.sql("select tagrel.imply('red', 'warm')")
    site.settle()
    page.goto("/?tag=warm&key_prefix=red/1")
    page.locator(".photo").first.click()
    expect(page.locator(".searched .name")).to_have_text("warm")
    page.goto("/image?key=red/1&searched=1")
    expect(button(page, "Accept 1")).to_have_count(0)
    site.sql("select tagrel.imply('red', 'warm', false)")


def test_a_list_adds_each_tag_and_a_blocked_one_gives_the_reason(page, site):
    page.goto("/image?key=blue/3")
    enter(page, "Add a tag", "spaniel, private")
    expect(page.locator("#toast")).to_contain_text("The tag “private” is blocked, so nothing was added.")
    assert not site.sql("table tagrel.judgments")
    enter(page, "Add a tag", "spaniel, puppy")
    for tag in ("spaniel", "puppy"):
        expect(button(page, f"Accept {tag}")).to_have_attribute("aria-pressed", "true")
    page.goto("/tags")
    enter(page, "Name of the new tag", "spaniel, puppy")
    expect(page.locator("#toast")).to_contain_text("Give one tag at a time.")


def test_a_second_phrase_adds_to_the_search(page, monkeypatch):
    monkeypatch.setattr(typed, "reads_phrases", lambda *_: True)  # The box is under test, and not the ranking.
    page.goto("/")
    for phrase in ("a dog running", "at sunset"):
        enter(page, "Search", phrase)
        expect(page.locator(".chip.phrase").last).to_have_text(f"“{phrase}”")
    page.wait_for_url("**/?text=a%20dog%20running%2C%20at%20sunset")
    page.get_by_label("Search", exact=True).press("Backspace")
    expect(page.locator(".chip.phrase")).to_have_text(["“a dog running”"])


# Mistakes can be removed, and what was removed is no obstacle


def test_a_damaged_upload_and_a_mistyped_tag_can_be_removed(page, site):
    for name in ("first", "second"):
        add_image(site, f"uploads/{name}.png", colour_image("red", 90)[:200])
    site.sql("select tagrel.add_tag('yelow')")
    site.sql(
        "insert into tagrel.judgments select 'yellow/2' || number, 'yelow', true from generate_series(0, 7) number"
    )
    site.settle()
    page.goto("/upload")
    button(page, "Remove uploads/first.png").click()
    expect(page.locator(".card[inert]")).to_contain_text("first.png")
    page.goto("/status")
    button(page, "Remove").click()
    expect(page.locator("#failures tr[inert]")).to_contain_text("second.png")
    assert not site.sql("select from tagrel.images where key ~ '^uploads/'")

    page.goto("/tag?name=yelow")
    expect(page.locator("#version-1")).to_contain_text("Active")
    button(page, "Remove").click()
    page.wait_for_url("**/tags")
    assert "“yelow” will be deleted, with its 8 judgments" in page.questions[-1]
    site.settle()
    expect(page.get_by_role("link", name="yelow")).to_have_count(0)
    assert not state_of(site, "yelow")


def test_an_image_that_is_deleted_meanwhile_loses_its_tick_and_its_card(page, site):
    for name in ("kept", "deleted"):
        add_image(site, f"uploads/{name}", colour_image("yellow", 90))
    page.goto("/?key_prefix=uploads/")
    for name in ("kept", "deleted"):
        page.get_by_label(f"Choose uploads/{name}").check()
    site.sql("delete from tagrel.images where key = 'uploads/deleted'")
    enter(page, "Name of the tag", "sunny")
    page.wait_for_url("**/tag?name=sunny")
    assert judgments(site, "sunny") == [("uploads/kept", True)]

    page.goto("/review?queue=doubtful&tag=red")
    assert shown(page) == ["blue/29"]
    site.sql("update tagrel.images set key = 'moved' where key = 'blue/29'")
    page.keyboard.press("n")
    expect(page.locator("#toast")).to_contain_text("Not saved. There is no image “blue/29”.")
    expect(page.locator(".card[inert]")).to_have_count(1)
    site.sql("update tagrel.images set key = 'blue/29' where key = 'moved'")


# Words


def test_no_word_is_broken_or_cut_off(page, site):
    key = "uploads/holiday/Mountainside panorama.png"
    add_image(site, key, colour_image("red", 90)[:200])
    site.sql("insert into tagrel.user_tags values (:key, :tag)", key=key, tag=LONG_TAG)
    site.sql("insert into tagrel.judgments values ('yellow/1', :tag, true)", tag=LONG_TAG)
    site.until("exists (table tagrel.failures)")
    for path, name in {
        "/": LONG_TAG,
        "/tags": LONG_TAG,
        "/status": key,
        "/history": LONG_TAG,
        "/upload": LONG_TAG,
        "/image?key=yellow/1": LONG_TAG,
        f"/tag?name={LONG_TAG}": LONG_TAG,
        f"/review?queue=uncertain&tag={LONG_TAG}": LONG_TAG,
    }.items():
        page.goto(path)
        for screen in (PHONE, DESK):
            page.set_viewport_size(screen)
            assert name in page.locator("main").inner_text(), path
            assert page.evaluate(UNREADABLE_WORDS) == [], (path, screen)


def test_an_error_is_a_plain_sentence_with_a_way_on(page, site):
    site.sql(
        "select tagrel._enqueue('survey')"
    )  # Waiting work must not make an unknown tag look as if it were learned.
    page.goto("/tag?name=mauve")
    expect(page.locator("main")).to_contain_text("There is no tag “mauve”.")
    page.get_by_role("link", name="Find it or start it").click()
    expect(page.get_by_label("Name of the new tag")).to_have_value("mauve")
    page.goto("/image")
    expect(page.locator("main p")).to_have_text("The image is missing.")
    page.goto("/tag?name=blue")
    enter(page, "Another name", "  ")
    expect(page.locator("#toast span")).to_have_text("The alias must not be blank.")
    page.context.clear_cookies()
    button(page, "Retrain").click()
    expect(page.locator("#toast span")).to_have_text("You are signed out.")
    page.locator("#toast").get_by_role("link", name="Sign in").click()
    enter(page, "Token", ADMIN)
    page.wait_for_url("**/tag?name=blue")


def test_the_front_page_leads_from_what_looks_wrong_to_its_review(page, site):
    site.settle()
    page.goto("/")
    expect(page.locator("#wrong")).to_contain_text("such as “red”")
    page.get_by_role("link", name="Review doubtful tags").click()
    page.wait_for_url("**/review?queue=doubtful")
    assert shown(page)[0] == "blue/29"
