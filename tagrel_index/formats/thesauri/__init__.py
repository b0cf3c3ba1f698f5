"""Thesauri: their terms, from a table or from SKOS."""
