"""A large byte-pair tokenizer, kept on disk.

Loaded whole, 256,000 pieces take 400 MB and over two seconds. But byte-pair encoding only ever joins neighbours, so a
text can use no piece that is not a part of it. A tokenizer of just those pieces gives the same tokens.
"""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

SPACE = "\u2581"  # how the pieces spell a space
_LONGEST_PIECE = 32


def store_pieces(tokenizer_file: Path, target: Path) -> None:
    """Write a `tokenizer.json` as a table of pieces, each with the merges that make it and their ranks."""
    description = json.loads(tokenizer_file.read_bytes())
    model = description["model"]
    merges = defaultdict(list)
    for rank, (left, right) in enumerate(model["merges"]):
        merges[left + right].append([rank, left, right])
    # The library insists on a piece for every byte, and this vocabulary spells the tab as itself.
    always = {"\t", *(f"<0x{byte:02X}>" for byte in range(256))}
    always |= {token["content"] for token in description["added_tokens"]}
    vocabulary = model["vocab"]
    model |= {"vocab": {piece: vocabulary[piece] for piece in always & vocabulary.keys()}, "merges": []}
    description["padding"] = None
    with closing(sqlite3.connect(target)) as db, db:
        db.execute("create table pieces (piece text primary key, id integer, merges text) without rowid")
        db.execute("create table tokenizer as select ? as description", [json.dumps(description)])
        rows = (
            (piece, vocabulary[piece], json.dumps(merges[piece], ensure_ascii=False)) for piece in sorted(vocabulary)
        )
        db.executemany("insert into pieces values (?, ?, ?)", rows)


def encode(stored: Path, text: str) -> list[int]:
    """The text's tokens, without any that marks its start or end. `stored` is a file from `store_pieces`."""
    from tokenizers import Tokenizer

    spelled = text.replace(" ", SPACE)
    parts = {spelled[start : start + size] for start in range(len(spelled)) for size in range(1, _LONGEST_PIECE + 1)}
    with closing(sqlite3.connect(f"{stored.absolute().as_uri()}?immutable=1", uri=True)) as db:
        description = json.loads(db.execute("select description from tokenizer").fetchone()[0])
        sql = "select piece, id, merges from pieces where piece in (select value from json_each(?))"
        found = db.execute(sql, [json.dumps(list(parts))]).fetchall()
    model = description["model"]
    model["vocab"] |= {piece: number for piece, number, _ in found}
    model["merges"] = [pair for _, *pair in sorted(merge for _, _, merges in found for merge in json.loads(merges))]
    ids: list[int] = Tokenizer.from_str(json.dumps(description)).compile().encode(text, add_special_tokens=False).ids
    return ids
