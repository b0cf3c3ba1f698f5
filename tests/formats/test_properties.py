"""What is written is read back, and whatever else comes in is read or refused, never a crash."""

import csv
import io
import json
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tagrel_index.errors import InputError
from tagrel_index.formats.kinds import COLUMNS
from tagrel_index.formats.labels.tag_lists import read_tag_list
from tagrel_index.formats.photos.keywords import read_keywords
from tagrel_index.formats.photos.sidecars import remove_machine_tags
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.lists import splitter
from tagrel_index.formats.tables.output import write_rows
from tagrel_index.formats.vectors import read_vectors
from tests.formats.samples import write_sidecar

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

words = st.text("abcXYZ019éß猫+/_", min_size=1, max_size=8)
texts = st.text(st.characters(categories="LNPS") | st.sampled_from(" ,;\"'|=+-@"), min_size=1, max_size=12)
texts = texts.map(lambda text: unicodedata.normalize("NFC", " ".join(text.split()))).filter(bool)
counts = st.integers(1, cells.MAX_COUNT)
clicks = st.lists(st.tuples(texts, texts, counts), min_size=1, max_size=6)


@seeded
@given(clicks, st.sampled_from([",", ";", "\t", "|"]), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_delimited_table_is_read_back(read, rows, separator, ending, wide_characters):
    rows, buffer = [(f"x{image}", f"x{query}", count) for image, query, count in rows], io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=ending).writerows([("Image", "Query", "Clicks"), *rows])
    assert read("clicks", buffer.getvalue().encode("utf-16" if wide_characters else "utf-8")) == rows


@seeded
@given(clicks, st.sampled_from(["csv", "json", "jsonl"]))
def test_what_is_exported_is_imported_unchanged(read, rows, form):
    buffer = io.StringIO()
    write_rows(("image", "query", "clicks"), rows, buffer, form)
    assert read("clicks", buffer.getvalue()) == rows


@seeded
@given(counts, st.sampled_from([",.", ".,", " ,", "\u00a0,", "'."]), st.sampled_from([0, 1, 2]))
def test_a_count_survives_every_locale(count, marks, places):
    spelled = f"{count:,.{places}f}".translate(str.maketrans(",.", marks))
    assert cells.whole_number(spelled, "count", 0, usual=marks[1]) == count


@seeded
@given(st.lists(words, min_size=2, max_size=5), st.sampled_from([";".join, ", ".join, "|".join, json.dumps, repr]))
def test_a_list_in_a_cell_comes_apart(tags, joined):
    cell = joined(tags)
    assert [tag.strip() for tag in splitter([cell], True, False, None)(cell)] == tags


@seeded
@given(st.lists(st.tuples(words, words, counts), min_size=1, max_size=6))
def test_the_research_formats_are_read_back(read, tmp_path, rows):
    def lines(pattern):
        return "".join(pattern.format(*row) + "\n" for row in rows)

    (tmp_path / "ids").write_text(lines("{0}"), encoding="utf-8")
    assert read("clicks", lines("{0}\t{1}\t{2}")) == rows
    assert read("searches", lines("{1} {2} g"), ids=str(tmp_path / "ids")) == [(*row, "google") for row in rows]
    assert read("tags", lines("{0}\tann\t{1}"), format="lemmtags") == [(key, word, 1) for key, word, _ in rows]
    assert read("judgments", lines("{0} 1"), "cat.txt") == [(key, "cat", True) for key, _, _ in rows]


@seeded
@given(st.dictionaries(words.map("x{}".format).map(str.casefold), st.none() | words, min_size=1, max_size=5))
def test_a_tag_list_is_read_back(tmp_path, described):
    (tmp_path / "list").write_text("".join(f"{t}\t{d or ''}\n" for t, d in described.items()), encoding="utf-8")
    assert read_tag_list(tmp_path / "list") == list(described.items())


PIECES = ["image", "tags", "tag", "query", "rank", "a.jpg", "1", "1.000", "é", "\0", "null", *" ,;|\t\n\r\"'[]{}:=#\\"]
noise = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
starts = st.sampled_from(
    ["", "image,tags\n", "image;query;rank\n", "image,a,b\n", '[{"image":"a","tags":', "a\tb\t1\n"]
)
documents = st.recursive(
    st.none() | st.integers() | st.sampled_from(PIECES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(PIECES[:7]), inner, max_size=3),
)


@pytest.mark.parametrize("kind", COLUMNS)
@seeded
@given(st.tuples(starts, noise).map("".join) | documents.map(json.dumps) | st.binary(max_size=40))
def test_noise_gives_storable_rows_or_a_refusal(read, kind, content):
    with suppress(InputError):
        for image, text, *_ in read(kind, content, on_bad_row=lambda error: None):
            assert image.encode()
            assert text.encode()
            assert "\0" not in image + text


@seeded
@given(st.integers(0, 2**32), st.sampled_from(["<f4", ">f8", "<f2", "u1"]), st.sampled_from("CF"), st.floats(0, 0.99))
def test_vectors_are_read_back_and_a_cut_file_is_refused(tmp_path, seed, dtype, order, share):
    random, path = np.random.default_rng(seed), tmp_path / "v.npz"
    vectors = np.asarray(random.random(random.integers(1, 9, 2)) * 99, dtype, order=order)
    np.savez_compressed(path, keys=np.arange(len(vectors)), vectors=vectors)
    np.testing.assert_array_equal([vector for _, vector in read_vectors(path)], vectors.astype(np.float32))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError):
        list(read_vectors(path))


@seeded
@given(st.lists(texts, max_size=4), st.lists(texts, max_size=4), st.lists(texts, max_size=2))
def test_sidecars_never_change_what_a_person_said(photo, first, second, suspects):
    image = photo()
    own = "".join(f"<rdf:li>{tag}</rdf:li>" for tag in ("a", "AC/DC", "1"))
    image.with_suffix(".xmp").write_text(
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description>'
        f'<subject xmlns="http://purl.org/dc/elements/1.1/"><rdf:Bag>{own}</rdf:Bag></subject></rdf:Description></rdf:RDF>'
    )
    for tags in (first, [*second, "A"]):
        write_sidecar(image, tags, suspects=suspects)
        assert read_keywords(image).tags == ["a", "AC/DC", "1"]
    remove_machine_tags(image)
    assert image.with_suffix(".xmp").read_text(encoding="utf-8").count("</rdf:li>") == 3
