"""Refusing a query parameter that a route does not know. Ignoring a misspelled filter would give wrong results."""

from collections.abc import Iterator

from fastapi import HTTPException, Request
from fastapi.dependencies.models import Dependant
from pydantic import BaseModel

SHOWN_CHARACTERS = 60


async def refuse_unknown(request: Request) -> None:
    """The application runs this before every route, so it covers new routes too."""
    if not request.query_params:
        return
    known = set(_names(request.scope["route"].dependant))
    if unknown := request.query_params.keys() - known:
        choices = ", ".join(sorted(known)) or "none"
        raise HTTPException(422, f"unknown parameter {min(unknown)[:SHOWN_CHARACTERS]!r}; this route takes {choices}")


def _names(dependant: Dependant) -> Iterator[str]:
    for parameter in dependant.query_params:
        model = parameter.field_info.annotation
        if isinstance(model, type) and issubclass(model, BaseModel):
            yield from (field.alias or name for name, field in model.model_fields.items())
            yield from model.model_fields if model.model_config.get("validate_by_name") else ()
        else:
            yield parameter.alias
    for dependency in dependant.dependencies:
        yield from _names(dependency)
