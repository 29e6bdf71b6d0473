"""The outcomes of a search's batches, in SQLite.

A search is deterministic, so to resume is to run it again and take each batch that was done from the file. Every
key includes the engine's version, so the rows that another version wrote are kept but never used.
"""

import hashlib
import json
import os
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from ._batches import Outcome
from ._engine_version import compute_engine_version

_APPLICATION = int.from_bytes(b"dsft")
_VERSION = 1
_TABLES = ("search (part TEXT PRIMARY KEY, digest TEXT)", "batches (digest TEXT PRIMARY KEY, outcomes TEXT)")


def digest(content: object) -> str:
    """Of plain data, and of the engine's version."""
    return hashlib.sha256(json.dumps([compute_engine_version(), content]).encode()).hexdigest()


class Checkpoint:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def recall(self, batch: str) -> list[Outcome] | None:
        row = self._database.execute("SELECT outcomes FROM batches WHERE digest = ?", [batch]).fetchone()
        return row and [Outcome(**outcome) for outcome in json.loads(row[0])]

    def keep(self, batch: str, outcomes: list[Outcome]) -> None:
        text = json.dumps([outcome._asdict() for outcome in outcomes])
        self._database.execute("INSERT OR IGNORE INTO batches VALUES (?, ?)", [batch, text])


@contextmanager
def open_checkpoint(path: str | os.PathLike[str], identity: Mapping[str, object]) -> Iterator[Checkpoint]:
    """`identity` holds, under the names that an error should use, all that the outcomes depend on."""
    try:
        with closing(sqlite3.connect(Path(path).resolve(), timeout=30, isolation_level=None)) as database:
            _claim(database, path, {part: digest(content) for part, content in identity.items()})
            yield Checkpoint(database)
    except sqlite3.Error as error:
        raise ValueError(f"Cannot use {path} as a checkpoint: {error}.") from None


def _claim(database: sqlite3.Connection, path: object, digests: Mapping[str, str]) -> None:
    def pragma(name: str) -> int:
        return database.execute(f"PRAGMA {name}").fetchone()[0]

    # SQLite takes a file of one byte for an empty one.
    if Path(str(path)).stat().st_size == 1:
        raise sqlite3.DatabaseError("file is not a database")
    database.execute("BEGIN IMMEDIATE")
    if not pragma("schema_version"):
        database.execute(f"PRAGMA application_id = {_APPLICATION}")
        database.execute(f"PRAGMA user_version = {_VERSION}")
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table}")
    if pragma("application_id") != _APPLICATION:
        raise sqlite3.DatabaseError("it is another program's database")
    if pragma("user_version") > _VERSION:
        raise sqlite3.DatabaseError("a later dynsift wrote it")
    stored = dict(database.execute("SELECT part, digest FROM search").fetchall())
    keys = {part: f"{part} {compute_engine_version()}" for part in digests}
    if stored.keys().isdisjoint(keys.values()):
        if stored:
            print(
                f"dynsift: another version wrote the checkpoint {path}. Its fits are kept, but not reused.",
                file=sys.stderr,
            )
        database.executemany("INSERT INTO search VALUES (?, ?)", [(keys[part], digests[part]) for part in digests])
        database.execute("COMMIT")
        return
    database.execute("COMMIT")
    if other := [part for part in digests if stored.get(keys[part]) != digests[part]]:
        raise ValueError(
            f"The checkpoint {path} is from a search with another {' and '.join(other)}. "
            "Name a new file, or delete that one to start again."
        )
