"""A thesaurus from a file of any form."""

import re

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.containers import tables_of
from tagrel_index.formats.text import Source
from tagrel_index.formats.thesauri.table import table_terms
from tagrel_index.formats.thesauri.terms import Term
from tagrel_index.limits import MAX_TERMS

# Each syntax of SKOS, by how its text starts once comments are passed over. Turtle includes N-Triples.
_SYNTAXES = {
    "xml": r"(?s)<(\?xml|!DOCTYPE|!--|[\w.:-]+\s+[\w.:-]+\s*=).*?22-rdf-syntax-ns",
    "turtle": r"(\s*#.*[\r\n])*+\s*(@prefix|@base|(?i:prefix)\s+\S*:\s*<|(?i:base)\s+<|<[^>\s]*>\s+(<|a\s)|_:)",
    "json-ld": r'(?s)[{\[].*?"@(context|id|graph)"',
}


def read_thesaurus(source: Source, options: ReadOptions) -> list[Term]:
    """The form is told by the content, since standard input has no name and `.rdf` is used for several."""
    start = source.head.replace(b"\0", b"").decode("ascii", "ignore").lstrip()  # which also reads UTF-16
    if syntax := next((name for name, pattern in _SYNTAXES.items() if re.match(pattern, start)), None):
        from tagrel_index.formats.thesauri.skos import skos_terms  # rdflib is slow to load

        terms = skos_terms(source, syntax, options)
    else:
        terms = table_terms(tables_of(source, options), options)
    if not terms:
        raise InputError(f"{source.name}: the file lists no terms")
    if len(terms) > MAX_TERMS:
        raise InputError(f"{source.name}: it has over {MAX_TERMS:,} terms; import only the branches that you use")
    return terms
