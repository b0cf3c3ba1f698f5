"""Fetching an https:// address under an allowed root. No request goes anywhere else, whatever a server redirects to."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import cache
from typing import TypeVar
from urllib.parse import unquote

import httpx2

from tagrel_index.errors import InputError, NotAllowedError, OutOfReachError, SetupError, UnreadableError
from tagrel_index.limits import MAX_DOWNLOAD_BYTES, MAX_DOWNLOAD_SECONDS, MAX_REDIRECTS

Taken = TypeVar("Taken")
Take = Callable[[httpx2.Response], Awaitable[Taken]]

CONNECT_SECONDS = 5
_TRY_LATER = {408, 425, 429}  # after these statuses, as after a server error, a later try may succeed


def download(address: str, roots: Collection[str]) -> bytes:
    return _fetch(address, roots, _body)


def stamp(address: str, roots: Collection[str]) -> str | None:
    """What the headers say of the file's version. It asks with GET, because a signed address allows no HEAD."""
    return _fetch(address, roots, _version)


def _fetch(address: str, roots: Collection[str], take: Take[Taken]) -> Taken:
    url = _parsed(address)
    try:
        return asyncio.run(_follow(url, _parsed_roots(roots), take))
    except TimeoutError:
        raise OutOfReachError(f"cannot read {_shown(url)} within {MAX_DOWNLOAD_SECONDS} seconds") from None
    except httpx2.InvalidURL:
        raise UnreadableError(f"cannot read {_shown(url)}: it redirects to a malformed address") from None
    except (httpx2.HTTPError, OSError) as error:  # the text of either may hold the address with its signature
        if refusal := _certificate_refusal(error):
            raise UnreadableError(f"cannot read {_shown(url)}: its certificate is not trusted ({refusal})") from None
        no_connection = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        cause = "no connection could be made" if no_connection else "the answer broke off"
        raise OutOfReachError(f"cannot read {_shown(url)}: {cause} ({type(error).__name__})") from None


async def _follow(url: httpx2.URL, roots: Collection[httpx2.URL], take: Take[Taken]) -> Taken:
    """Fetch the address and follow its redirects. It is asynchronous so that one deadline can end a slow answer."""
    asked = url
    client = httpx2.AsyncClient(
        verify=_trust(),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        headers={"User-Agent": "tagrel", "Accept-Encoding": "identity"},
    )
    async with asyncio.timeout(MAX_DOWNLOAD_SECONDS), client:
        for _ in range(MAX_REDIRECTS + 1):
            if not any(_is_under(url, root) for root in roots):
                subject = _shown(url) if url is asked else f"{_shown(asked)} redirects to {_shown(url)}, which"
                raise NotAllowedError(f"{subject} is outside the allowed roots; see `tagrel roots add`")
            async with client.stream("GET", url) as response:
                if response.next_request is None:
                    _check_status(response)
                    return await take(response)
                url = response.next_request.url
    raise UnreadableError(f"cannot read {_shown(asked)}: it redirects more than {MAX_REDIRECTS} times")


def _check_status(response: httpx2.Response) -> None:
    where, status = _shown(response.url), response.status_code
    if status != httpx2.codes.OK:
        kind = OutOfReachError if status in _TRY_LATER or response.is_server_error else UnreadableError
        raise kind(f"cannot read {where}: the server answered {status} {httpx2.codes.get_reason_phrase(status)}")


async def _version(response: httpx2.Response) -> str | None:
    version = response.headers.get("etag") or response.headers.get("last-modified")
    return f"{version} {response.headers.get('content-length')}" if version else None


async def _body(response: httpx2.Response) -> bytes:
    where = _shown(response.url)
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnreadableError(f"cannot read {where}: the server compressed it, though asked not to")
    too_large = InputError(f"{where} has more than {MAX_DOWNLOAD_BYTES >> 20} MB, which is the limit for an address")
    if int(response.headers.get("content-length", 0)) > MAX_DOWNLOAD_BYTES:
        raise too_large
    content = bytearray()
    async for chunk in response.aiter_raw():
        content += chunk
        if len(content) > MAX_DOWNLOAD_BYTES:
            raise too_large
    return bytes(content)


def _parsed(address: str) -> httpx2.URL:
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL as error:
        raise InputError(f"the uri is malformed: {error}") from None
    if url.userinfo:
        raise NotAllowedError(f"the address of {_shown(url)} holds a user or password, which workers do not send")
    return url


def _parsed_roots(roots: Collection[str]) -> list[httpx2.URL]:
    parsed = []
    for root in roots:
        with suppress(InputError):  # a malformed root allows nothing
            parsed.append(_parsed(root))
    return parsed


def _is_under(url: httpx2.URL, root: httpx2.URL) -> bool:
    # The parser has already resolved a plain `..`. Servers also resolve one that is escaped or followed by a semicolon.
    steps = unquote(url.path).replace("\\", "/").split("/")
    return (
        (url.scheme, url.host, url.port, url.userinfo) == ("https", root.host, root.port, b"")
        and f"{url.path}/".startswith(root.path.rstrip("/") + "/")
        and not any(step.partition(";")[0] == ".." for step in steps)
    )


def _shown(url: httpx2.URL) -> str:
    """The address for a message. Its query is left out, because that may hold a signature."""
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def _certificate_refusal(error: BaseException | None) -> str | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return None if error is None else error.verify_message


@cache
def _trust() -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE. Reading them takes longer than most downloads."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise SetupError(f"cannot read the authorities in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
