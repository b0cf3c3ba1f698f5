"""A real browser, against `tagrel up` with its real workers. The tests share one collection and use a tag each."""

from urllib.parse import quote

import httpx2
import pytest
from playwright.sync_api import expect

from tests.service import colour_image, eventually
from tests.web.browsing import PATIENCE_SECONDS, judgments, serving, shown

WORKERS_MS = 4000 * PATIENCE_SECONDS


@pytest.fixture(scope="module")
def site(colours):
    with colours(workers=1) as service, serving(service, "up"):
        eventually(lambda: service.value("select count(*) from tagrel.worker_status") == 2)
        yield service


@pytest.fixture
def page(visit, site):
    page = visit(site.address)
    page.request.get(site.link, max_redirects=0)
    return page


def test_the_printed_link_signs_in_and_leaves_no_token_in_the_address(visit, site):
    page = visit(site.address)
    page.goto("/tags")
    expect(page.get_by_text("open the link that it printed")).to_be_visible()
    page.goto(site.link)
    assert page.url == f"{site.address}/"
    expect(page.get_by_role("link", name="Upload").first).to_be_visible()


STRONGEST_COLOUR = """async picture => {
    await picture.decode();
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(picture, 0, 0, 1, 1);
    const channels = [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    return ["red", "green", "blue"][channels.indexOf(Math.max(...channels))];
}"""


def test_an_upload_under_a_deleted_ones_name_shows_its_own_picture(page):
    page.goto("/upload")
    card = page.locator(".card:not([inert])", has_text="again.png")
    for colour in ("red", "blue"):
        file = {"name": "again.png", "mimeType": "image/png", "buffer": colour_image(colour, 98)}
        page.set_input_files("[type=file]", file)
        expect(card.locator(".chip").first).to_contain_text(colour, timeout=WORKERS_MS)
        assert card.locator("img").evaluate(STRONGEST_COLOUR) == colour
        other_tab = page.context.new_page()
        other_tab.goto("/image?key=uploads/again.png")
        assert other_tab.get_by_alt_text("uploads/again.png").evaluate(STRONGEST_COLOUR) == colour
        other_tab.close()
        card.get_by_role("button", name="Remove uploads/again.png").click()
        expect(card).to_have_count(0)


def test_an_upload_gets_its_tags_and_a_bad_file_leaves_it_alone(page):
    page.goto("/upload")
    files = {"notes.png": b"not a picture", "lawn.png": colour_image("green", 99)}
    page.set_input_files("[type=file]", [{"name": n, "mimeType": "image/png", "buffer": b} for n, b in files.items()])
    expect(page.locator(".card", has_text="lawn.png").locator(".chip").first).to_contain_text(
        "green", timeout=WORKERS_MS
    )
    expect(page.get_by_role("alert")).to_contain_text("notes.png: not a readable")


def test_a_program_can_wait_for_an_upload(site):
    def post(content, wait):
        files, headers = {"file": ("w.png", content)}, {"Authorization": f"Bearer {site.link.partition('=')[2]}"}
        return httpx2.post(f"{site.address}/api/v1/images?wait={wait}", files=files, headers=headers, timeout=99)

    response = post(colour_image("blue", 99), "true")
    assert (response.status_code, response.json()["annotations"][0]["tag"]) == (201, "blue")
    response = post(colour_image("blue", 98)[:200], 90)
    assert (response.status_code, "cut short" in response.json()["detail"]) == (422, True)


def test_search_completes_marks_finds_and_excludes(page):
    page.goto("/")
    page.keyboard.type("gre")
    expect(page.get_by_role("option")).to_contain_text(["green"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.wait_for_url("**/?tag=green")
    assert set(shown(page, ".card.tagged")) == {f"green/{number}" for number in range(20)}
    assert set(shown(page, ".card.found")) >= {f"green/{number}" for number in range(20, 30)}
    page.get_by_role("slider").fill("0.6")
    page.wait_for_url("**min_probability=0.6")
    page.get_by_role("combobox", name="Search").fill("-green")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No image fits")).to_be_visible()


def test_rejecting_a_wrong_tag_retrains_and_changes_the_ranking(page, site):
    page.goto("/?tag=red")
    before = shown(page)
    page.goto("/review?queue=doubtful&tag=red")
    assert shown(page)[0] == "blue/29"
    page.keyboard.press("n")
    eventually(lambda: judgments(site, "red") == [("blue/29", False)])
    expect(page.locator("#learning")).to_contain_text("version 1 → 2", timeout=WORKERS_MS)
    expect(page.locator("#learning")).to_contain_text("Learned from 1 judgment", timeout=WORKERS_MS)
    page.goto("/?tag=red")
    assert "blue/29" not in shown(page)
    assert shown(page)[:30] != before[:30]  # the order of the other images is the new model's
    page.goto("/tag?name=red")
    page.get_by_role("button", name="Retrain").click()
    expect(page.locator("#version-3")).to_contain_text("Active", timeout=WORKERS_MS)


def test_the_keyboard_outruns_the_server_and_loses_nothing(page, site):
    page.goto("/review?queue=uncertain&tag=blue")
    for _ in range(2):  # a slip, and its undo
        page.keyboard.press("y")
    for _ in range(2):
        page.keyboard.press("u")
    given = []
    for _ in range(28):  # more than the first batch
        [key] = eventually(lambda: shown(page, ".card:focus:not([data-verdict])"))
        given.append((key, key.startswith(("blue/", "uploads/w"))))
        page.keyboard.press("y" if given[-1][1] else "n")
    eventually(lambda: judgments(site, "blue") == given)
    assert len(set(given)) == 28
    expect(page.locator("#accepted")).to_have_text(str(sum(relevant for _, relevant in given)))


def test_a_new_tag_starts_from_five_images(page):
    page.goto("/?like=yellow/0")
    chosen = shown(page)[:5]
    for key in chosen:
        page.get_by_role("checkbox", name=f"Choose {key}", exact=True).check()
    page.get_by_role("combobox", name="Name of the tag").fill("sunny")
    page.get_by_role("button", name="Start tag").click()
    expect(page.locator("#version-1")).to_contain_text("Active", timeout=WORKERS_MS)
    page.get_by_role("link", name="See all").click()
    page.wait_for_url("**/?tag=sunny")
    assert set(shown(page, ".card.accepted")) == set(chosen)
    assert {key.split("/")[0] for key in shown(page, ".card.found")[:15]} == {"yellow"}


def test_markup_in_keys_and_tags_stays_text(page, site):
    key, tag = "../<img src=x onerror=alert(1)>\"'#?&%20.png", "<script>alert(2)</script> \"AC/DC\" 'x'"
    site.sql("select tagrel.add_image(:key, content => :content)", key=key, content=colour_image("green", 98))
    page.goto("/")
    page.get_by_role("img", name=key).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(key)
    page.get_by_label("Add a tag").fill(tag)
    page.keyboard.press("Enter")
    accept = page.get_by_role("button", name=f"Accept {tag}")
    expect(accept).to_have_attribute("aria-pressed", "true")
    assert judgments(site, tag) == [(key, True)]
    page.get_by_role("link", name=tag).click()
    page.wait_for_url("**/?tag=*")
    assert shown(page) == [key]
    assert page.request.get(f"/api/v1/images/{quote(key, safe='')}").json()["annotations"][0]["tag"] == tag
    page.go_back()
    accept.click()
    eventually(lambda: not judgments(site, tag))


def test_every_page_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        "/",
        "/?tag=red",
        "/image?key=red/0",
        "/review",
        "/history",
        "/audits",
        "/proposals",
        "/tags",
        "/tag?name=red",
        "/upload",
        "/status",
        "/docs",
    ):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
