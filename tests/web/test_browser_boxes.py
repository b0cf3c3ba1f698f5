"""Boxes in a real browser: they lie on the picture whatever its shape, and are drawn with a mouse or a finger."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.web.browsing import eventually, serving_in_a_thread

BOX = [0.25, 0.125, 0.75, 0.5]
# Where an element lies, in fractions of the part of the frame that the picture fills.
PLACE = """element => {
    const picture = element.closest("svg").previousElementSibling, frame = picture.getBoundingClientRect();
    const scale = Math.min(frame.width / picture.naturalWidth, frame.height / picture.naturalHeight);
    const width = scale * picture.naturalWidth, height = scale * picture.naturalHeight;
    return [frame.x + (frame.width - width) / 2, frame.y + (frame.height - height) / 2, width, height];
}"""


@pytest.fixture(scope="module")
def site(colours):
    with colours() as service:
        exif, content = Image.Exif(), io.BytesIO()
        exif[274] = 6  # so it stands upright, and fills only the middle of its frame
        Image.new("RGB", (200, 100), (40, 70, 220)).save(content, "JPEG", exif=exif)
        service.sql("select tagrel.add_image('turned', content => :bytes, tags => '{green}')", bytes=content.getvalue())
        service.settle()
        with serving_in_a_thread(service):
            yield service


def opened(visit, site, address, **options):
    page = visit(site.address, **options)
    page.request.get(site.link, max_redirects=0)
    page.goto(address)
    return page


def corners(outlines, box=BOX):
    """The two corners of a box, on the screen."""
    expect(outlines).to_be_visible()
    left, top, width, height = outlines.evaluate(PLACE)
    return [(left + x * width, top + y * height) for x, y in (box[:2], box[2:])]


def drag(page, outlines, backwards=True):
    start, end = sorted(corners(outlines), reverse=backwards)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def assert_outlined(outlines, selector):
    (left, top), (right, bottom) = corners(outlines)
    found = outlines.locator(selector).evaluate("rectangle => rectangle.getBoundingClientRect().toJSON()")
    assert [found[edge] for edge in ("left", "top", "right", "bottom")] == pytest.approx(
        [left, top, right, bottom], abs=2
    )


def boxes(site, tag):
    return site.column("select box from tagrel.judgments where tag = :tag", tag=tag)


def test_a_box_drawn_on_the_image_page_becomes_a_yes_and_stays_outlined(visit, site):
    page = opened(visit, site, "/image?key=turned")
    outlines = page.locator(".stage .outlines")
    drag(page, outlines)
    page.keyboard.press("Escape")
    expect(page.locator(".sketch, #pointing:visible")).to_have_count(0)
    drag(page, outlines)
    page.keyboard.type("our logo\n")
    expect(outlines.locator(".drawn")).to_have_text("our logo")
    assert boxes(site, "our logo") == [pytest.approx(BOX, abs=0.01)]
    assert_outlined(outlines, ".drawn rect")
    drag(page, outlines, backwards=False)  # from the corner of an outline
    expect(page.get_by_label("What is in the box")).to_be_focused()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Accept our logo").click()
    expect(outlines.locator(".drawn")).to_have_count(0)


def test_a_finger_draws_once_the_button_is_pressed(visit, site):
    page = opened(visit, site, "/image?key=red/0", viewport={"width": 390, "height": 800}, has_touch=True)
    outlines, screen = page.locator(".stage .outlines"), page.context.new_cdp_session(page)

    def swipe():
        start, end = ({"x": x, "y": y} for x, y in corners(outlines))
        for kind, points in [("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])]:
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    swipe()
    expect(page.locator("#pointing")).to_be_hidden()
    page.get_by_role("button", name="Draw a box").tap()
    swipe()
    page.get_by_label("What is in the box").fill("badge")
    page.get_by_role("button", name="Tag it").tap()
    assert eventually(lambda: boxes(site, "badge")) == [pytest.approx(BOX, abs=0.01)]


def test_a_drag_on_a_card_is_a_yes_that_can_be_undone(visit, site):
    page = opened(visit, site, "/review?queue=doubtful&tag=green")
    card = page.locator(".card[data-image=turned]")
    drag(page, card.locator(".outlines"))
    expect(card).to_have_attribute("data-verdict", "yes")
    assert eventually(lambda: boxes(site, "green")) == [pytest.approx(BOX, abs=0.02)]
    assert_outlined(card.locator(".outlines"), ".sketch")
    page.keyboard.press("u")
    expect(card.locator(".sketch")).to_have_count(0)
    eventually(lambda: not boxes(site, "green"))
    card.locator(".photo").click()
    page.wait_for_url("**/image?key=turned&searched=green")
