"""The application: its routes, behind the guard."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from sqlalchemy import Engine

from tagrel_index.settings import Settings
from tagrel_index.web import parameters, problems
from tagrel_index.web.api import attach, audits, catalogue, duplicates, jobs, models, results, search, search_results
from tagrel_index.web.api.inputs import evidence, images
from tagrel_index.web.api.review import judgments, people
from tagrel_index.web.api.vocabulary import fields, proposals, tag_changes, tags, thesaurus
from tagrel_index.web.assets import serve_assets
from tagrel_index.web.backend import Backend
from tagrel_index.web.guard import Guard
from tagrel_index.web.metrics import RequestMetrics, Timed
from tagrel_index.web.pages.routers import OTHER_PAGES, SEARCH_PAGE
from tagrel_index.web.rights import Doorkeeper
from tagrel_index.web.shapes import Problem

DESCRIPTION = """
Upload images and read their tags, search, post evidence and judgments, and administer the models.
Send a token as `Authorization: Bearer TOKEN`: GET takes any token, judgments a reviewer's,
and the rest an admin's.
"""
_API = (
    search,
    search_results,
    duplicates,
    images,
    results,
    evidence,
    judgments,
    audits,
    catalogue,
    people,
    tags,
    tag_changes,
    proposals,
    fields,
    thesaurus,
    models,
    attach,
    jobs,
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The guard checks tokens before any route does, so FastAPI cannot see that they exist."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{}, {"token": []}]
        return schema


def create_app(settings: Settings, engine: Engine) -> FastAPI:
    app = _App(
        title="tagrel",
        version=version("tagrel"),
        description=DESCRIPTION.strip(),
        docs_url=None,  # FastAPI's two documentation pages load their scripts from the network.
        redoc_url=None,
        dependencies=[Depends(parameters.refuse_unknown)],
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = Backend(settings, engine)
    app.state.doorkeeper = Doorkeeper(app.state.backend)
    app.state.requests = RequestMetrics()
    # Routes are tried in turn, and passing over the whole API takes a tenth of the search page's time.
    app.include_router(SEARCH_PAGE, include_in_schema=False)
    for part in _API:
        app.include_router(
            part.router, prefix="/api/v1", responses={"4XX": {"model": Problem}, 503: {"model": Problem}}
        )
    app.add_api_route("/metrics", jobs.metrics, include_in_schema=False)
    for router in OTHER_PAGES:
        app.include_router(router, include_in_schema=False)
    serve_assets(app)
    problems.answer_errors(app)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Timed, metrics=app.state.requests)
    return app
