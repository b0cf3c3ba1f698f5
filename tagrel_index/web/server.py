"""Running the application in a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn
from sqlalchemy import Engine

from tagrel_index.errors import SetupError
from tagrel_index.settings import Settings
from tagrel_index.web.app import create_app

GRACE_SECONDS = 3
# A browser cannot open the address that stands for all of a machine's.
_TO_OPEN = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Served(NamedTuple):
    address: str
    sign_in_link: str | None
    """It signs in the server's owner. There is none if the settings have an admin token."""


@contextmanager
def serving(settings: Settings, engine: Engine, host: str, port: int) -> Iterator[Served]:
    """Serve until the block ends. Port 0 takes a free port."""
    with _listen(host, port) as listener:
        app = create_app(settings, engine)
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        bound, port = listener.getsockname()[:2]
        token = app.state.doorkeeper.owner_token
        link = token and f"{_address(_TO_OPEN.get(bound, bound), port)}/sign-in?token={token}"
        thread.start()
        try:
            yield Served(_address(bound, port), link)
        finally:
            server.should_exit = True
            thread.join(2 * GRACE_SECONDS)


def _address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise SetupError(f"cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    # asyncio sets TCP_NODELAY only on the sockets that it creates. Without it, a small response is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
