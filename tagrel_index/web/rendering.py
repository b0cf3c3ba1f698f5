"""Filling in the templates."""

import re
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tagrel_index.boxes import Box
from tagrel_index.evidence.words import is_stop_word, terms
from tagrel_index.evidence.words import words as split_words
from tagrel_index.web import wording
from tagrel_index.web.assets import ASSETS, SCRIPTS
from tagrel_index.web.rights import Right

_AFTER_A_SEPARATOR = re.compile(r"(?<=[:/_|.])(?=\w)")
_WORD = re.compile(r"(\w+)")


def url(path: str, **parameters: object) -> str:
    """An address without its empty parameters. Keys and tags go in the query, since browsers alter `..` in a path."""
    query = urlencode({name: given for name, given in parameters.items() if given}, doseq=True, quote_via=quote)
    return f"{path}?{query}" if query else path


def breakable(name: str) -> Markup:
    """Escape a tag or a key, and let a line break after the marks between its parts, as in `colour:red`."""
    return Markup("<wbr>").join(_AFTER_A_SEPARATOR.split(name))


def marked(text: str, words: str | None, language: str) -> Markup:
    """Escape a text, and mark the words in it that a search asked for, in any of their forms."""
    wanted = {word.term for word in split_words(words or "", language) if not is_stop_word(word.spelling, language)}
    return Markup().join(
        Markup("<mark>{}</mark>").format(piece) if wanted and not wanted.isdisjoint(terms(piece, language)) else piece
        for piece in _WORD.split(text)
    )


_templates = Environment(
    loader=PackageLoader("tagrel_index.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(url=url, assets=ASSETS, scripts=SCRIPTS)
_templates.tests.update(detail=lambda box: Box(*box).is_detail, part=wording.place)
_templates.filters.update(
    ago=wording.ago,
    breakable=breakable,
    counted=wording.counted,
    duration=wording.duration,
    marked=marked,
    number="{:,}".format,
    percent=wording.percent,
    place=wording.place,
    sentence=wording.sentence,
    tag_reason=wording.tag_reason,
    value_of=wording.value_of,
)


def fill(template: str, /, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def render(request: Request, template: str, status_code: int = 200, /, **values: Any) -> HTMLResponse:
    visitor = request.state.visitor
    page = fill(
        template,
        visitor=visitor,
        admin=visitor.right is Right.ADMINISTER,
        may_judge=visitor.right >= Right.REVIEW,
        reader=visitor.right >= Right.READ,
        **values,
    )
    # The browser must not keep a copy, or its Back button would show the page as it was before the last judgment.
    return HTMLResponse(page, status_code, {"Cache-Control": "no-store"})
