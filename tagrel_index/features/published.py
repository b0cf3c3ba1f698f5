"""The publishers' model files: found in a folder or downloaded from the hub, and checked by their digests."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from tagrel_index.errors import SetupError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedFile:
    """A file is pinned by its content, so a feature set's identity means the same on every machine.

    It is fetched from a revision that holds that content, so a publisher's update does not take it away.
    """

    repository: str
    revision: str
    name: str
    size: int
    sha256: str

    def locate(self, model_folder: Path | None, downloads: Path) -> Path:
        """A checked copy: in the user's folder if there is one, else in the hub client's cache or in `downloads`."""
        if model_folder is not None:
            path = model_folder / self._relative
            if not self._is(path):
                fault = "is incomplete, or is not the published file" if path.exists() else "is missing"
                raise SetupError(
                    f"{path} {fault}. Copy {self.name} there from {self._page}, "
                    "or unset TAGREL_MODEL_FOLDER to have it downloaded."
                )
            return path

        from huggingface_hub import try_to_load_from_cache

        for revision in (self.revision, "main"):
            cached = try_to_load_from_cache(self.repository, self.name, revision=revision)
            if isinstance(cached, str) and self._is(Path(cached)):
                return Path(cached)
        path = downloads / self._relative
        self._download(path.parent)
        if not self._is(path):
            path.unlink()
            raise SetupError(
                f"The download of {self.repository} was damaged and has been deleted. "
                f"Run the command again, or {self._offline_advice}."
            )
        return path

    def is_in(self, model_folder: Path) -> bool:
        """Whether a file of this name is there. `locate` checks its content."""
        return (model_folder / self._relative).exists()

    @property
    def _relative(self) -> str:
        return f"{self.repository.partition('/')[2]}/{self.name}"

    @property
    def _page(self) -> str:
        return f"https://huggingface.co/{self.repository}/tree/{self.revision}"

    @property
    def _offline_advice(self) -> str:
        return f"set TAGREL_MODEL_FOLDER to a folder that holds {self._relative} from {self._page}"

    def _is(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256

    def _download(self, folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        log.info("Downloading %s of %s (%.0f MB, once)", self.name, self.repository, self.size / 1e6)
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns at every retry
        try:
            hf_hub_download(self.repository, self.name, revision=self.revision, local_dir=folder)
        except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise SetupError(
                f"Cannot download {self.repository} ({cause}). Run the command again, or {self._offline_advice}."
            ) from error
