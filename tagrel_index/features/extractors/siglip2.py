"""SigLIP 2 base: the towers of SigLIP, trained on many languages."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tagrel_index.features import word_pieces
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.published import PublishedFile

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
_READ_CHARACTERS = 1000  # far more than the tokens that the tower takes


class Siglip2(Siglip):
    name = "siglip2"
    logit_scale = 112.669
    logit_bias = -16.772
    name_boundary = -8.0
    padding = 0
    float_layers = 1  # in int8 that one layer would make two thirds of the error
    files = (
        PublishedFile(
            REPOSITORY,
            REVISION,
            "model.safetensors",
            1_500_800_904,
            "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        ),
        PublishedFile(
            REPOSITORY,
            REVISION,
            "tokenizer.json",
            34_363_039,
            "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
        ),
    )

    @property
    def identity(self) -> str:
        return f"{super().identity}-{self.float_layers}float"

    def tokenise(self, texts: Sequence[str]) -> Iterator[list[int]]:
        for text in texts:
            # It was trained on lower-case text, and its tokenizer does not see to that.
            read = " ".join(text[:_READ_CHARACTERS].lower().split())
            yield word_pieces.encode(self.folder / "pieces.sqlite", read) if any(map(str.isalnum, read)) else []

    @staticmethod
    def keep_tokenizer(published: Path, folder: Path) -> None:
        word_pieces.store_pieces(published, folder / "pieces.sqlite")


EXTRACTORS = {"siglip2": Siglip2}
