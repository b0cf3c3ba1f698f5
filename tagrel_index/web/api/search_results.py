"""All the results of a search: how many there are, and the file of them."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from tagrel_index.pipeline.exporting.search_results import as_table
from tagrel_index.store.search import searches
from tagrel_index.web import downloads
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.finding import NEAREST, Search, in_turn, query_of, refuse_unsearchable, require_something
from tagrel_index.web.wording import counted

router = APIRouter(tags=["search"])


class CountedResults(Search):
    model_config = ConfigDict(extra="forbid")

    most: int = Field(
        default=10_000, ge=1, le=10**9, description=f"Stop counting here; at {NEAREST:,} by text or like."
    )


class ExportedResults(Search):
    model_config = ConfigDict(extra="forbid")

    format: downloads.TableForm = "csv"


class Count(BaseModel):
    images: int
    complete: bool = Field(description="False if the counting stopped, and the search finds more.")
    summary: str = Field(description="The same, in words for a person.")


@router.get("/search/count")
def count_results(backend: Shared, asked: Annotated[CountedResults, Query()]) -> Count:
    """How many images a search finds."""
    most = min(asked.most, NEAREST) if asked.by_vector else asked.most
    query = _checked_query(backend, asked)
    with in_turn(backend, asked), backend.reading() as db:

        def count() -> int:
            return len(searches.find(db, query, most + 1, replica=backend.replica))

        # Every full page of results asks for this. What a replica or the workers answer may change unseen.
        is_kept = not (backend.replica or asked.by_vector)
        found = backend.recent.answer(db, repr(("count", query, most)), count) if is_kept else count()
    images, complete = min(found, most), found <= most
    return Count(
        images=images, complete=complete, summary=("" if complete else "More than ") + counted(images, "result")
    )


@router.get("/search/export", response_class=StreamingResponse)
def download_results(backend: Shared, asked: Annotated[ExportedResults, Query()]) -> StreamingResponse:
    """Every result of a search, best first. A search by text or like ranks all images, and gives the best 2,000."""
    query = _checked_query(backend, asked)
    with in_turn(backend, asked), backend.reading() as db:
        found = searches.find(db, query, NEAREST if asked.by_vector else None, replica=backend.replica)
        return downloads.of_table(*as_table(db, query, found), "results", asked.format)


def _checked_query(backend: Backend, asked: Search) -> searches.Query:
    require_something(asked)
    refuse_unsearchable(backend, [*asked.tag, *asked.none_of])
    return query_of(backend, asked)
