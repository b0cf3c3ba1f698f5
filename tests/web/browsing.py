"""What the tests in a real browser share."""

import re
from contextlib import contextmanager

from tests.service import eventually


@contextmanager
def serving(service, command="serve", port=0):
    """Runs the real server, and sets `service.address`."""
    with service.running(command, "--port", port) as process:
        service.address = eventually(lambda: re.search(r"Serving on (\S+)", process.log.read_text()))[1]
        yield process
    assert "Traceback" not in process.log.read_text()


def shown(page, selector=".card"):
    return page.locator(selector).evaluate_all("cards => cards.map(card => card.dataset.image)")


def judgments(site, tag):
    return site.sql("select image_key, relevant from tagrel.judgments where tag = :tag order by id", tag=tag)
