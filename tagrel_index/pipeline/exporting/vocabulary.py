"""Writing the trained vocabulary to a file. It holds no image, and no key or vector of one."""

from typing import IO, get_args

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.formats.vocabulary_file import FORMAT, Contents, Features, Fitted, write_vocabulary
from tagrel_index.store.database.connection import run
from tagrel_index.store.inputs import feature_sets
from tagrel_index.store.models import model_versions, transfer


def export_vocabulary(db: Connection, file: IO[bytes]) -> Contents:
    """Call this first in a transaction. It takes a snapshot, so the file is consistent while workers go on."""
    run(db, "set transaction isolation level repeatable read")
    stored = feature_sets.active(db)
    if not (stored and stored.width and (learned := transfer.learned_tags(db, stored.id))):
        raise InputError("nothing is learned yet, so there is no vocabulary to export; `tagrel tags` says why")
    fitted = {part: content for part in get_args(Fitted) if (content := feature_sets.fitted(db, stored.id, part))}
    # The path of a user's own model means nothing on another machine, so it is left out. The identity is enough.
    name = "".join(stored.name.partition("onnx:")[:2])
    contents = Contents(
        format=FORMAT,
        features=Features(name=name, identity=stored.identity, width=stored.width, fitted=list(fitted)),
        tags=list(learned.values()),
        **vars(transfer.decisions(db)),
    )
    write_vocabulary(
        file, contents, fitted.values(), (bytes(model_versions.blob(db, model_id)) for model_id in learned)
    )
    return contents
