"""Templates, and the few functions that they call."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from tagrel_index.web.rights import Right, tokens_in_use


def url(path: str, **parameters: object) -> str:
    """Keys and tags travel in the query, where no browser or proxy tidies their dots and slashes away."""
    query = urlencode({name: given for name, given in parameters.items() if given}, doseq=True, quote_via=quote)
    return f"{path}?{query}" if query else path


def percent(probability: float) -> str:
    """A model is never certain, so rounding does not make it look so."""
    return f"{min(max(probability, 0.01), 0.99):.0%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return counted(max(int(seconds), 1), "second")


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if seconds < 60 else f"{duration(seconds)} ago"


_templates = Environment(
    loader=PackageLoader("tagrel_index.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["url"] = url
_templates.filters.update(percent=percent, counted=counted, duration=duration, ago=ago, number="{:,}".format)


def render(request: Request, template: str, status_code: int = 200, /, **values: Any) -> HTMLResponse:
    visitor = request.state.visitor
    page = _templates.get_template(template).render(
        visitor=visitor,
        admin=visitor.right is Right.ADMINISTER,
        may_judge=visitor.right >= Right.REVIEW,
        reader=visitor.right >= Right.READ,
        tokens_in_use=tokens_in_use(request.app.state.backend.settings),
        **values,
    )
    # Going back must not show a page from before the last judgment.
    return HTMLResponse(page, status_code, {"Cache-Control": "no-store"})
