"""The page for uploading photos."""

from fastapi import APIRouter, Request, Response

from tagrel_index.store.inputs import images, owner_tags
from tagrel_index.store.jobs import status
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render

router = APIRouter()

SHOWN_UPLOADS = 60


@router.get("/upload")
def upload_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        recent = images.listed(db, prefix=images.UPLOADS, limit=SHOWN_UPLOADS)
        return render(
            request,
            "upload.html",
            recent=recent,
            written=owner_tags.of_images(db, [image.image for image in recent]),
            workers=status.any_worker(db),
            limit=backend.settings.max_upload_mb,
        )
