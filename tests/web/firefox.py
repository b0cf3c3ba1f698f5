"""Driving the system's Firefox through WebDriver BiDi. Playwright drives only a build of its own reliably."""

import itertools
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.service import eventually
from tests.web.browsing import PATIENCE_SECONDS

PROGRAMS = ("firefox-esr", "firefox", "/Applications/Firefox.app/Contents/MacOS/firefox")


class CommandError(AssertionError):
    pass


class Firefox:
    def __init__(self, socket):
        self._socket = socket
        self._numbers = itertools.count()
        self.send("session.new", capabilities={})

    def send(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._numbers), "method": method, "params": parameters}))
        reply = json.loads(self._socket.recv(4 * PATIENCE_SECONDS))
        if reply["type"] == "error":
            raise CommandError(f"{method}: {reply['message']}")
        return reply["result"]

    def new_tab(self, address):
        tab = Tab(self, self.send("browsingContext.create", type="tab")["context"])
        tab.goto(address)
        return tab


class Tab:
    def __init__(self, firefox, context):
        self._firefox = firefox
        self._context = context

    def _send(self, method, **parameters):
        return self._firefox.send(method, context=self._context, **parameters)

    def goto(self, address):
        self._send("browsingContext.navigate", url=address, wait="complete")

    def go_back(self):
        self._send("browsingContext.traverseHistory", delta=-1)

    def close(self):
        self._send("browsingContext.close")

    def press(self, *keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._send("input.performActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def evaluate(self, expression):
        """Its value, if that is a text, a number or a truth value."""
        target = {"context": self._context}
        outcome = self._firefox.send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        if outcome["type"] == "exception":
            raise CommandError(outcome["exceptionDetails"]["text"])
        return outcome["result"].get("value")

    def wait_until(self, expression):
        def holds():
            try:
                return self.evaluate(f"document.readyState === 'complete' && Boolean({expression})")
            except CommandError:  # The page is being replaced.
                return False

        eventually(holds, PATIENCE_SECONDS)


@contextmanager
def running_firefox(folder):
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    assert program, "Firefox is not on PATH; scripts/test --slow installs it"
    log = folder / "firefox.log"
    # While it is offline, Firefox still reaches loopback.
    command = [program, "--headless", "--offline", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            address = eventually(lambda: re.search(r"BiDi listening on (\S+)", log.read_text()))[1]
            with connect(f"{address}/session", proxy=None, open_timeout=PATIENCE_SECONDS, ping_interval=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
