"""Going back and closing a tab, in which browsers differ most."""

import pytest

from tests.web.browsing import eventually, judgments, serving_in_a_thread
from tests.web.firefox import running_firefox

pytestmark = pytest.mark.slow

LIT = "document.querySelectorAll('.card[data-verdict]').length"


@pytest.fixture(scope="module")
def _site(new_service, _learned_template):
    with new_service(template=_learned_template) as service, serving_in_a_thread(service):
        yield service


@pytest.fixture
def site(_site):
    yield _site
    _site.sql("delete from tagrel.judgments; delete from tagrel.dealt_cards")


@pytest.fixture(scope="module")
def firefox(_site, tmp_path_factory):
    with running_firefox(tmp_path_factory.mktemp("firefox")) as running:
        running.new_tab(_site.link).close()
        yield running


def test_answers_outlive_a_tab_that_is_closed_while_they_wait(firefox, site):
    tab = firefox.new_tab(f"{site.address}/review?queue=missing&tag=dog")
    with site.engine.begin() as db:
        # The first press is held up in the server, so the others have not been sent when the tab closes.
        db.exec_driver_sql("lock table tagrel.presses")
        tab.press(*"ynyy")
        tab.close()
    eventually(lambda: [relevant for _, relevant in judgments(site, "dog")] == [True, False, True, True])


def test_back_keeps_the_undo_and_shows_what_was_withdrawn_meanwhile(firefox, site):
    tab = firefox.new_tab(f"{site.address}/review?queue=missing&tag=cat")
    tab.press(*"yn")
    eventually(lambda: len(judgments(site, "cat")) == 2)
    tab.goto(f"{site.address}/history")
    site.sql("delete from tagrel.judgments where relevant")
    tab.go_back()
    tab.wait_until(f"{LIT} === 1 && document.querySelector('[data-verdict=no]')")
    tab.press("u")
    eventually(lambda: not judgments(site, "cat"))
    tab.close()


def test_back_finds_the_place_on_the_front_page_and_not_a_removed_image(firefox, site):
    tab = firefox.new_tab(f"{site.address}/")
    card = "document.querySelectorAll('.card')[45]"
    key = tab.evaluate(f"{card}.dataset.image")
    place = tab.evaluate(f"{card}.scrollIntoView(), scrollY")
    tab.evaluate(f"{card}.querySelector('.photo').click()")
    tab.wait_until("location.pathname === '/image'")
    tab.goto(f"{site.address}/history")
    site.sql("delete from tagrel.images where key = :key", key=key)
    tab.go_back()
    tab.wait_until("document.body.innerText.includes('There is no image')")
    tab.go_back()
    tab.wait_until(f"location.pathname === '/' && Math.abs(scrollY - {place}) < 2")
    assert place > 1000
    assert tab.evaluate(f"document.querySelector('[data-image=\"{key}\"]') === null")
    tab.close()
