"""COPY between PostgreSQL and Python: numeric columns as arrays, anything else as a stream of rows."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"


def _row_type(columns: Mapping[str, Any]) -> np.dtype[np.void]:
    """A row of binary COPY: the number of fields, then each field after its length."""
    fields: list[tuple[str, Any]] = [("fields", ">i2")]
    for name, kind in columns.items():
        fields += [(f"{name} length", ">i4"), (name, kind)]
    return np.dtype(fields)


def real_array(width: int) -> np.dtype[np.void]:
    """A flat real[] with no nulls, as PostgreSQL sends it: a header, then each number after its length."""
    return np.dtype([("header", "V20"), ("pairs", ">f4", (width, 2))])


def reals_of(arrays: NDArray[np.void]) -> NDArray[np.float32]:
    """The numbers (n, width) of n values of the type `real_array`."""
    return np.array(arrays["pairs"][:, :, 1], dtype=np.float32)


def _cursor(db: Connection) -> Any:
    return db.connection.cursor()


def write_arrays(db: Connection, table: str, **columns: NDArray[Any]) -> None:
    """Append one row per element. Each array's type must be its column's: bool, int32, int64 or float32."""
    row_type = _row_type({name: array.dtype.newbyteorder(">") for name, array in columns.items()})
    packed = np.empty(len(next(iter(columns.values()))), row_type)
    packed["fields"] = len(columns)
    for name, array in columns.items():
        packed[f"{name} length"], packed[name] = array.itemsize, array
    statement = f"copy {table} ({', '.join(columns)}) from stdin (format binary)"
    _cursor(db).copy_expert(statement, io.BytesIO(HEADER + packed.tobytes() + TRAILER), size=1 << 18)


def read_arrays(db: Connection, query: str, columns: Mapping[str, Any], **parameters: object) -> NDArray[np.void]:
    """The rows of a query with fixed-width, non-null columns, as a structured array. Parameters are %(name)s."""
    cursor, received = _cursor(db), io.BytesIO()
    cursor.copy_expert(f"copy ({cursor.mogrify(query, parameters).decode()}) to stdout (format binary)", received)
    return np.frombuffer(received.getbuffer()[len(HEADER) : -len(TRAILER)], _row_type(columns))


def write_rows(db: Connection, table: str, rows: Iterable[Sequence[object]], chunk: int = 20_000) -> None:
    """Append rows in flat memory. None and empty text become null."""
    remaining = iter(rows)
    while some := list(islice(remaining, chunk)):
        text = io.StringIO()
        csv.writer(text).writerows(some)
        text.seek(0)
        _cursor(db).copy_expert(f"copy {table} from stdin (format csv)", text, size=1 << 18)
