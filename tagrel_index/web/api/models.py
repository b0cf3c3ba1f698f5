"""Moving a trained vocabulary, and keeping its models as they are."""

from tempfile import TemporaryFile
from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tagrel_index.pipeline.exporting.vocabulary import export_vocabulary
from tagrel_index.pipeline.importing.vocabulary import import_vocabulary
from tagrel_index.store.database.connection import call
from tagrel_index.web import downloads
from tagrel_index.web.api.vocabulary.tags import Named
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Posted

router = APIRouter(tags=["tags"])


class Freeze(Named):
    frozen: bool = True


class VocabularyUpload(Posted):
    file: list[UploadFile] = Field(max_length=1, description="What models/export gave.")
    freeze: bool = Field(default=True, description="Keep its models as they are, whatever evidence comes here.")


class ImportedVocabulary(BaseModel):
    features: str
    new_models: int
    unchanged_models: int


@router.post("/tags/freeze", status_code=204)
def freeze_tag(backend: Shared, asked: Freeze) -> None:
    """Keep a tag's model as it is, or let it be trained again."""
    with backend.writing() as db:
        call(db, "freeze_tag", asked.tag, asked.frozen)


@router.post("/models/export", response_class=StreamingResponse, responses={200: {"content": {"application/zip": {}}}})
def export_models(backend: Shared) -> StreamingResponse:
    """The trained vocabulary as one file. It is a POST because only an admin may have the models."""
    file = TemporaryFile()  # noqa: SIM115 (the response closes it)
    with backend.writing() as db:
        export_vocabulary(db, file)
    return downloads.of_file(file, "vocabulary", "zip")


@router.post("/models/import", status_code=202)
def import_models(
    backend: Shared, form: Annotated[VocabularyUpload, Form(media_type="multipart/form-data")]
) -> ImportedVocabulary:
    """Use a vocabulary from a collection with the same features. Workers then score the images with it."""
    [upload] = form.file
    with backend.writing() as db:
        done = import_vocabulary(db, backend.settings, upload.file, upload.filename or "the file", form.freeze)
    return ImportedVocabulary(**done._asdict())
