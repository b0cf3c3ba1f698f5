"""A term as any thesaurus gives it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tagrel_index.evidence.words import ENGLISH


class Label(NamedTuple):
    text: str
    language: str = ""
    """A code such as `de` or `en-gb`. It is empty if the thesaurus does not say."""
    preferred: bool = True


@dataclass
class Term:
    id: str
    labels: list[Label] = field(default_factory=list)
    broader: list[str] = field(default_factory=list)
    """The ids of the terms just above it."""
    where: str = ""
    """Its place in its file, for messages."""

    def label(self, language: str) -> str:
        """The preferred label in this language. Failing that, one in no language, in English or in any other."""
        order = [language, "", ENGLISH]

        def rank(label: Label) -> tuple[bool, int, str]:
            spoken = label.language.partition("-")[0]
            return not label.preferred, order.index(spoken) if spoken in order else len(order), label.language

        return min(self.labels, key=rank).text
