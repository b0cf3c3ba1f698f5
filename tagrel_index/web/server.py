"""Running the application in a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn
from sqlalchemy import Engine

from tagrel_index.errors import SetupError
from tagrel_index.settings import Settings
from tagrel_index.web.app import create_app

GRACE_SECONDS = 3


@contextmanager
def serving(settings: Settings, engine: Engine, host: str, port: int) -> Iterator[str]:
    """Serve until the block ends. Yields the address; port 0 takes a free port."""
    with _listen(settings, host, port) as listener:
        config = uvicorn.Config(
            create_app(settings, engine),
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
        thread.start()
        try:
            yield f"http://[{bound}]:{port}" if ":" in bound else f"http://{bound}:{port}"
        finally:
            server.should_exit = True
            thread.join(2 * GRACE_SECONDS)


def _listen(settings: Settings, host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (ip_address(address[0]).is_loopback or settings.admin_token):
            raise SetupError(f"others could reach {host}, so it needs a token: set TAGREL_ADMIN_TOKEN to a long secret")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise SetupError(f"cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    # asyncio sets TCP_NODELAY only on the sockets that it creates. Without it, a small response is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
