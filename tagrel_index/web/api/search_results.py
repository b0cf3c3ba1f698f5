"""All the results of a search: how many there are, and the file of them."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from tagrel_index.pipeline.exporting.search_results import as_table
from tagrel_index.store.search import searches
from tagrel_index.web import downloads
from tagrel_index.web.backend import Shared
from tagrel_index.web.finding import NEAREST, Search, answer_in_turn, checked_query, in_turn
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
    query = checked_query(backend, asked)

    def count(db: Connection) -> int:
        return len(searches.find(db, query, most + 1, replica=backend.replica))

    found = answer_in_turn(backend, asked, repr(asked), count)  # Every full page of results asks for this.
    images, complete = min(found, most), found <= most
    return Count(
        images=images, complete=complete, summary=("" if complete else "More than ") + counted(images, "result")
    )


@router.get("/search/export", response_class=StreamingResponse)
def download_results(backend: Shared, asked: Annotated[ExportedResults, Query()]) -> StreamingResponse:
    """Every result of a search, best first. By text or like it gives the best 2,000, and may miss one of them."""
    query = checked_query(backend, asked)
    with in_turn(backend, asked), backend.reading() as db:
        found = searches.find(db, query, NEAREST if asked.by_vector else None, replica=backend.replica)
        return downloads.of_table(*as_table(db, query, found), "results", asked.format)
