"""A thesaurus as SKOS, in and out. Nothing that a file refers to is ever fetched or opened."""

import io
import json
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote
from xml.sax import ContentHandler

from defusedxml import ExternalReferenceForbidden, sax
from rdflib import OWL, RDF, SKOS, Graph, Literal, Namespace, URIRef
from rdflib.term import Node

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.text import Source, as_text
from tagrel_index.formats.thesauri.terms import Label, Term
from tagrel_index.limits import MAX_QUERY_CHARACTERS, MAX_SKOS_BYTES

log = logging.getLogger(__name__)

BASE = "https://tagrel.invalid/terms/"
"""An id that is no address is written after this one, and is read back without it."""
_SCHEME = URIRef("https://tagrel.invalid/thesaurus")
_XL = Namespace("http://www.w3.org/2008/05/skos-xl#")
_KINDS_OF_LABEL = {"prefLabel": True, "altLabel": False, "hiddenLabel": False}  # and whether each is preferred
_NOT_CONCEPTS = {SKOS.ConceptScheme, SKOS.Collection, SKOS.OrderedCollection, OWL.Ontology}
_NEVER_FOLLOWED = "and tagrel follows no address. Put that part into the file itself, or save the thesaurus as Turtle"
_ADDRESS = re.compile(r'(\w[\w+.-]*://|urn:)[^\x00-\x20<>"{}|\\^`]+')


def skos_terms(source: Source, syntax: str, options: ReadOptions) -> list[Term]:
    graph = _parsed(source, syntax, options)
    concepts = {*graph.subjects(RDF.type, SKOS.Concept)}
    for link in SKOS.broader, SKOS.narrower:  # the types are often left to be inferred
        concepts.update(node for pair in graph.subject_objects(link) for node in pair if any(_labels(graph, node)))
    concepts.update(node for node in graph.subjects(SKOS.prefLabel) if (node, RDF.type, None) not in graph)

    terms: dict[Node, Term] = {}
    for concept in sorted(concepts, key=str):
        is_withdrawn = str(graph.value(concept, OWL.deprecated)).lower() == "true"
        if is_withdrawn or _NOT_CONCEPTS.intersection(graph.objects(concept, RDF.type)):
            continue
        where = f"{source.name}, concept {cells.shown(str(concept))}"
        try:
            if labels := sorted(label for label in map(_checked, _labels(graph, concept)) if label.text):
                terms[concept] = Term(_id_of(concept), labels, where=where)
        except ValueError as error:
            options.refuse(where, error)

    outside = set()
    for concept, term in terms.items():
        above = {*graph.objects(concept, SKOS.broader), *graph.subjects(SKOS.narrower, concept)} - {concept}
        term.broader = sorted(terms[node].id for node in above if node in terms)
        outside |= above - terms.keys()
    if outside:
        log.warning("%s: left out %d broader terms that have no label in the file", source.name, len(outside))
    return list(terms.values())


def _labels(graph: Graph, concept: Node) -> Iterator[Label]:
    for kind, preferred in _KINDS_OF_LABEL.items():
        for text in graph.objects(concept, SKOS[kind] | _XL[kind] / _XL.literalForm):
            if isinstance(text, Literal):
                yield Label(str(text), (text.language or "").lower(), preferred)


def _checked(label: Label) -> Label:
    return label._replace(text=cells.tag(label.text))


def _id_of(concept: Node) -> str:
    if not isinstance(concept, URIRef):
        raise ValueError("it has no address, so an update could not recognise it")
    own = unquote(concept.removeprefix(BASE)) if concept.startswith(BASE) else str(concept)
    return cells.text(own, "id", MAX_QUERY_CHARACTERS)


def _parsed(source: Source, syntax: str, options: ReadOptions) -> Graph:
    stream = io.BufferedReader(source) if syntax == "xml" else as_text(source, options.encoding)  # XML names its own
    data = stream.read(MAX_SKOS_BYTES + 1)
    if len(data) > MAX_SKOS_BYTES:
        raise InputError(f"{source.name}: it is over {MAX_SKOS_BYTES >> 20} MB; import only the branches that you use")
    graph = Graph()
    try:
        if isinstance(data, bytes):
            # Entities that abbreviate an address are usual in RDF/XML. The parser bounds how far they may expand.
            sax.parseString(data, ContentHandler(), forbid_entities=False, forbid_external=True)
        elif syntax == "json-ld":
            json.loads(data, object_hook=_refuse_remote_context)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # rdflib's, of its own calls
            graph.parse(io.BytesIO(data if isinstance(data, bytes) else data.encode()), BASE, syntax)
    except ExternalReferenceForbidden as error:
        raise InputError(f"{source.name}: it includes {cells.shown(error.sysid)}, {_NEVER_FOLLOWED}") from None
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    except Exception as error:  # rdflib passes on whatever its parsers raise
        raise InputError(f"{source.name}: not readable as SKOS: {' '.join(str(error).split())[:300]}") from None
    for named in [other for other in graph.store.contexts() if other != graph]:  # JSON-LD may have several graphs
        graph += named
    return graph


def _refuse_remote_context(node: dict[str, Any]) -> None:
    """These two keys are the only ways in which JSON-LD makes its reader fetch something."""
    waiting = [node.get("@context"), node.get("@import")]
    while waiting:
        if isinstance(context := waiting.pop(), str):
            raise InputError(f"its context is at {cells.shown(context)}, {_NEVER_FOLLOWED}")
        waiting += context if isinstance(context, list) else []


def skos_text(terms: Iterable[Term], syntax: str) -> str:
    """`syntax` is turtle, xml or json-ld."""
    graph = Graph()
    graph.add((_SCHEME, RDF.type, SKOS.ConceptScheme))
    for term in terms:
        concept = _address(term.id)
        graph.add((concept, RDF.type, SKOS.Concept))
        graph.add((concept, SKOS.inScheme if term.broader else SKOS.topConceptOf, _SCHEME))
        if concept.startswith(BASE):
            graph.add((concept, SKOS.notation, Literal(term.id)))
        for text, language, preferred in term.labels:
            graph.add((concept, SKOS.prefLabel if preferred else SKOS.altLabel, Literal(text, language or None)))
        for above in map(_address, term.broader):
            graph.add((concept, SKOS.broader, above))
            graph.add((above, SKOS.narrower, concept))
    return graph.serialize(format=syntax)


def _address(term_id: str) -> URIRef:
    return URIRef(term_id if _ADDRESS.fullmatch(term_id) else BASE + quote(term_id, safe=""))
