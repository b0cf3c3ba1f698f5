"""Backing up tagrel's schema, and restoring it in one transaction, through PostgreSQL's own programs."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, Engine

from tagrel_index.errors import InputError, SetupError
from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.connection import column, public_url, value
from tagrel_index.store.database.schema import REVISIONS

# The role may own the schema without the right to make a new one, so the schema is emptied and not dropped.
_EMPTY_SCHEMA = """
do $$
declare
    statement text;
begin
    for statement in
        select format('drop %s if exists %s cascade', case type when 'type' then 'domain' else type end, identity)
        from pg_depend, pg_identify_object(classid, objid, objsubid)
        where refclassid = 'pg_namespace'::regclass and refobjid = to_regnamespace('tagrel')
        order by type = 'sequence'  -- most go with their tables
    loop
        execute statement;
    end loop;
    if to_regnamespace('tagrel') is null then
        create schema tagrel;
    end if;
end $$;
"""
# A restore also takes the change feed back to an earlier state. It gets a new history, so that the cursors that
# applications hold are refused.
_VOID_CURSORS = """
do $$ begin
    if to_regclass('tagrel.feed_state') is not null then
        update tagrel.feed_state set history = default;
    end if;
end $$;
"""
_REFUSE_NEWER = f"""
do $$ begin
    if (select version_num from tagrel.alembic_version) > '{REVISIONS[-1]}' then
        raise 'it was made by a newer tagrel';
    end if;
end $$;
"""


def back_up(engine: Engine, path: Path) -> None:
    """Write a consistent copy of the collection, while workers go on. An earlier file stays until this one is whole."""
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tagrel-") as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        left_out = [f"--exclude-table-data=tagrel.{table}" for table in ("workers", "kombu_message", "bookmarks")]
        left_out.append("--exclude-table=tagrel.graph_*")  # workers build it again, where the server has pgvector
        command = [_program("pg_dump"), "--format=custom", "--schema=tagrel", *left_out, f"--file={draft}"]
        done = subprocess.run([*command, _address(engine)], env=_environment(engine), capture_output=True, text=True)
        if done.returncode:
            raise SetupError(f"cannot write {path}: {_one_line(done.stderr)}")
        draft.replace(path)


def restore(engine: Engine, path: Path, replace: bool) -> None:
    """Put the backup in place of tagrel's schema. Whatever goes wrong, the database stays as it was."""
    read = [_program("pg_restore"), "--schema=tagrel", "--no-owner", "--no-privileges", str(path.resolve())]
    listing = subprocess.run([*read, "--list"], capture_output=True, text=True)
    if "TABLE DATA tagrel alembic_version" not in listing.stdout:
        cause = _one_line(listing.stderr) or "it holds no tagrel schema"
        raise InputError(f"{path} is not a file that `tagrel db backup` or `pg_dump --format=custom` wrote ({cause})")
    with engine.connect() as db:
        _check_replaceable(db, replace)
    write = [_program("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", _address(engine)]
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            write, env=_environment(engine), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, bufsize=0
        ) as psql,
    ):
        assert psql.stdin is not None
        is_read = False
        # The commit is sent only once the whole file has been read. Without it, the end of the input rolls back.
        with suppress(BrokenPipeError):
            psql.stdin.write(f"begin; set client_min_messages = warning; {_EMPTY_SCHEMA}".encode())
            is_read = subprocess.run([*read, "--file=-"], stdout=psql.stdin, stderr=errors).returncode == 0
            psql.stdin.write(f"{_REFUSE_NEWER} {_VOID_CURSORS} commit;\n".encode() if is_read else b"")
        psql.stdin.close()
        if psql.wait() or not is_read:
            errors.seek(0)
            raise InputError(f"cannot restore {path}: {_one_line(errors.read())}. Nothing was changed.")


def _check_replaceable(db: Connection, replace: bool) -> None:
    def has_rows(table: str, condition: str = "true") -> bool:
        exists = value(db, "select to_regclass(:table)", table=f"tagrel.{table}") is not None
        return exists and value(db, f"select exists (select from tagrel.{table} where {condition})")

    if not replace and (has_rows("images") or has_rows("models")):
        raise InputError("this database holds a collection already. --replace puts the backup in its place.")
    if has_rows("workers", "expires_at > now()"):
        raise InputError("workers are using this database. Stop them first.")
    dependents = column(
        db,
        """
        select distinct theirs.type || ' ' || theirs.identity
        from pg_depend, pg_identify_object(refclassid, refobjid, 0) ours,
            pg_identify_object(classid, objid, objsubid) theirs
        where deptype = 'n' and ours.schema = 'tagrel' and theirs.identity !~ '\\mtagrel(\\.|_follow)' order by 1
        """,
    )
    if dependents:
        raise InputError(f"restoring would drop what you built on tagrel's schema: {', '.join(dependents[:5])}")


def _program(name: str) -> str:
    """The path of a PostgreSQL program. The newest server's is preferred, because it can read every older server."""
    with suppress(SetupError):
        if (path := find_programs() / name).exists():
            return str(path)
    if found := shutil.which(name):
        return found
    raise SetupError(f"this needs PostgreSQL's {name}. On Debian: sudo apt-get install postgresql-client")


def _address(engine: Engine) -> str:
    """The --dbname argument. It has no password, because other users could read that in the list of processes."""
    return f"--dbname={public_url(engine)}"


def _environment(engine: Engine) -> dict[str, str]:
    password = engine.url.password or engine.url.query.get("password")
    return {**os.environ, **({"PGPASSWORD": str(password)} if password else {})}


def _one_line(text: str) -> str:
    return " ".join(text.split())[:500]
