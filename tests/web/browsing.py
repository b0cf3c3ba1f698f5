"""What the tests in a real browser share."""

import os
from contextlib import contextmanager

from tagrel_index.web import server
from tests import service as services
from tests.service import served_at

PATIENCE_SECONDS = 15 * max(1, os.getloadavg()[0] / os.cpu_count())
"""How long a page may take over anything that no worker has a part in. An overloaded machine gets longer."""


def eventually(condition):
    return services.eventually(condition, PATIENCE_SECONDS)


@contextmanager
def serving_in_a_thread(service):
    """Like `serving`, without the seconds that a new process takes to start."""
    with server.serving(service.settings, service.engine, "127.0.0.1", 0) as (service.address, service.link):
        yield service


@contextmanager
def serving(service, command="serve", port=0):
    """Runs the real server, and sets `service.address`, and `service.link` if it prints one to sign in by."""
    with service.running(command, "--port", port) as process:
        service.address, token = served_at(process)
        service.link = token and f"{service.address}/sign-in?token={token}"
        yield process
    assert "Traceback" not in process.log.read_text()


@contextmanager
def session(browser, address, **options):
    """A page with cookies of its own. Its end fails after a script error, an alert, a server error, or
    a request to another address.

    A question is kept in `page.questions`, and answered with yes while `page.agrees`.
    """

    def answer(dialog):
        (page.trouble if dialog.type == "alert" else page.questions).append(dialog.message)
        (dialog.accept if page.agrees else dialog.dismiss)()

    with browser.new_context(base_url=address, **options) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        page = context.new_page()
        page.trouble, page.questions, page.agrees = [], [], True
        page.on("pageerror", lambda error: page.trouble.append(error))
        page.on("response", lambda response: response.status == 500 and page.trouble.append(response.url))
        page.on("dialog", answer)
        page.on("console", lambda line: "Content Security Policy" in line.text and page.trouble.append(line.text))
        page.on("request", lambda request: request.url.startswith(address) or page.trouble.append(request.url))
        yield page
    assert not page.trouble


def shown(page, selector=".card"):
    return page.locator(selector).evaluate_all("cards => cards.map(card => card.dataset.image)")


def judgments(site, tag):
    return site.sql("select image_key, relevant from tagrel.judgments where tag = :tag order by id", tag=tag)
