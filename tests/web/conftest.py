import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service import colour_image
from tests.web.browsing import PATIENCE_SECONDS, session

TAGGED = {"red": "red", "green": "green", "blue": "blue", "yellow": None}
BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)
expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@pytest.fixture(scope="session")
def colours(new_service, tiny_features):
    """Makes copies of one trained collection: 30 simulated pictures of each colour, with keys like red/0.

    The first 20 of red, green and blue carry their colour, and blue/29 is wrongly tagged red. Nobody wrote yellow.
    """
    with new_service(features=tiny_features) as original:
        original.configure()
        for colour, tag in TAGGED.items():
            for number in range(30):
                tags = ["red"] if (colour, number) == ("blue", 29) else [tag] if tag and number < 20 else []
                original.sql(
                    "select tagrel.add_image(:key, content => :content, tags => cast(:tags as text[]))",
                    key=f"{colour}/{number}",
                    content=colour_image(colour, number),
                    tags=tags,
                )
        original.settle()
    return lambda **settings: new_service(original.engine.url.database, features=tiny_features, **settings)


@pytest.fixture
def trained(colours):
    with colours() as service:
        yield service


@pytest.fixture
def client(client_of, trained):
    return client_of(trained)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert program, "Chromium is not on PATH; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE.split())


@pytest.fixture
def visit(browser):
    """Opens browser sessions, as `browsing.session` does."""
    with ExitStack() as sessions:
        yield lambda address, **options: sessions.enter_context(session(browser, address, **options))
