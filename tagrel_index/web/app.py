"""The application: its routes, behind the guard."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from sqlalchemy import Engine

from tagrel_index.settings import Settings
from tagrel_index.web import pages, problems, sign_in
from tagrel_index.web.api import evidence, fields, images, operations, search, tables, tags
from tagrel_index.web.backend import Backend
from tagrel_index.web.guard import Guard
from tagrel_index.web.metrics import RequestMetrics, Timed
from tagrel_index.web.shapes import Problem

DESCRIPTION = """
Upload images and read their tags, search, post evidence and judgments, and administer the models.
Once a token is set, send it as `Authorization: Bearer TOKEN`: GET takes either token, the rest the admin token.
"""


def create_app(settings: Settings, engine: Engine) -> FastAPI:
    app = FastAPI(
        title="tagrel",
        version=version("tagrel"),
        description=DESCRIPTION.strip(),
        docs_url=None,  # both load their scripts from the network
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = Backend(settings, engine)
    app.state.requests = RequestMetrics()
    for part in (search, images, evidence, tags, fields, tables, operations):
        app.include_router(
            part.router, prefix="/api/v1", responses={"4XX": {"model": Problem}, 503: {"model": Problem}}
        )
    app.add_api_route("/metrics", operations.metrics, include_in_schema=False)
    for router in (pages.router, sign_in.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    problems.answer_errors(app)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Timed, metrics=app.state.requests)

    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{}, {"token": []}]
    return app
