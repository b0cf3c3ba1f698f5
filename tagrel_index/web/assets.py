"""The scripts and the stylesheet, under an address that changes whenever one of them does.

A browser can therefore keep them for good, and a page's buttons work without a request for each script.
"""

import hashlib
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

_FOLDER = Path(__file__).with_name("static")
_FILES = sorted(path for path in _FOLDER.iterdir() if path.is_file())

ASSETS = "/static/" + hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()[:12]
SCRIPTS = [path.name for path in _FILES if path.suffix == ".js"]


class _LastingFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


def serve_assets(app: FastAPI) -> None:
    app.mount(ASSETS, _LastingFiles(directory=_FOLDER))
    app.mount("/static", StaticFiles(directory=_FOLDER))
