"""Nouns' meanings from WordNet, by their first sense."""

import io
import os
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

_FOLDERS = ("/usr/share/wordnet", "/opt/homebrew/opt/wordnet/dict", "/usr/local/opt/wordnet/dict")


class WordNet:
    """Cached look-ups in an nltk reader. Like the reader, it is not thread-safe."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.senses = lru_cache(maxsize=100_000)(self._senses)
        self._depths = lru_cache(maxsize=100_000)(self._find_depths)

    def _senses(self, tag: str) -> list[Any]:
        """The tag's senses as a noun, the commonest first."""
        return list(self._reader.synsets(tag.replace(" ", "_"), "n"))

    def _find_depths(self, tag: str) -> dict[str, tuple[int, int]]:
        """The first sense and each of its ancestors, with its depth from the root and its distance from the sense."""
        senses = self.senses(tag)
        distances = sorted(senses[0].hypernym_distances(), key=lambda pair: -pair[1]) if senses else []
        return {ancestor.name(): (ancestor.max_depth() + 1, distance) for ancestor, distance in distances}

    def ancestors(self, tag: str) -> list[str]:
        """The names of the tag's sense and of everything that it is a kind of."""
        return list(self._depths(tag))

    def similarity(self, first: str, second: str) -> float:
        """Wu-Palmer similarity: 1 for a word and itself, otherwise 0 when either is unknown."""
        if first == second:
            return 1.0
        ours, theirs = self._depths(first), self._depths(second)
        common = [(depth, -up - theirs[name][1]) for name, (depth, up) in ours.items() if name in theirs]
        if not common:
            return 0.0
        depth, closeness = max(common)
        return 2 * depth / (2 * depth - closeness)


@cache
def load_wordnet() -> WordNet | None:
    """WordNet from $WNSEARCHDIR, Debian, Homebrew or nltk's data; None when the machine has none."""
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class PlainReader(WordNetCorpusReader):  # type: ignore[misc]
        """Reads Princeton's own files, which lack two things that nltk's copy has and that nouns do not need.

        Every worker loads the index. So it is read in one go, and the other parts of speech are left out.
        """

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number}\tfile{number}\t0\n" for number in range(45)))
            if file == "index.noun":
                return io.StringIO(Path(self.root, file).read_text(encoding="utf-8"))
            return super().open(file) if "noun" in file else io.StringIO()

        def map_wn(self, version: str = "wordnet") -> None:
            return None

    for folder in filter(None, (os.environ.get("WNSEARCHDIR"), *_FOLDERS)):
        if Path(folder, "data.noun").is_file():
            nltk.data.path.append(folder)
            with warnings.catch_warnings(action="ignore"):  # that there is no multilingual data
                return WordNet(PlainReader(folder, None))
    try:
        nltk.corpus.wordnet.ensure_loaded()
    except LookupError:
        return None
    return WordNet(nltk.corpus.wordnet)
