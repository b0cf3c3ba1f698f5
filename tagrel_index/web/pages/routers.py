"""The routers of all the pages."""

from tagrel_index.web.pages import (
    audits,
    cards,
    duplicates,
    fields,
    gaps,
    image,
    review,
    search,
    service,
    sign_in,
    tags,
    upload,
)

SEARCH_PAGE = search.router
OTHER_PAGES = [
    part.router for part in (image, review, cards, audits, tags, fields, duplicates, gaps, upload, service, sign_in)
]
