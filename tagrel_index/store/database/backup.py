"""Backing up tagrel's schema, and restoring it in one transaction, through PostgreSQL's own programs."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, Engine

from tagrel_index.errors import InputError, SetupError
from tagrel_index.store.database.cluster import OLDEST_VERSION, folders_with
from tagrel_index.store.database.connection import autocommit, column, public_url, run, value
from tagrel_index.store.database.schema import REVISIONS

# The role may own the schema without the right to make a new one, so the schema is emptied and not dropped.
_EMPTY_SCHEMA = """
do $$
declare
    statement text;
begin
    for statement in
        select format('drop %s if exists %s cascade', type, identity)
        from pg_depend, pg_identify_object(classid, objid, objsubid)
        where refclassid = 'pg_namespace'::regclass and refobjid = to_regnamespace('tagrel')
          -- A view that merely names the schema depends on it too, and an extension in it is not tagrel's.
          and schema = 'tagrel' and (classid, objid) not in (select classid, objid from pg_depend where deptype = 'e')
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
# A token that was revoked after the backup stays revoked. Either schema may be from before there were tokens.
_NOTE_REVOKED = """
create temporary table revoked (digest bytea, revoked_at timestamptz) on commit drop;
do $$ begin
    if to_regclass('tagrel.tokens') is not null then
        insert into pg_temp.revoked select digest, revoked_at from tagrel.tokens where revoked_at is not null;
    end if;
end $$;
"""
_REVOKE_AGAIN = """
do $$ begin
    if to_regclass('tagrel.tokens') is not null then
        update tagrel.tokens t set revoked_at = r.revoked_at from pg_temp.revoked r where r.digest = t.digest;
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
# The rows of these tables belong to running processes and signed-in browsers, or are made again by workers.
_WITHOUT_ROWS = ("workers", "kombu_message", "bookmarks", "search_requests", "shortlists", "sessions", "graph*")
# What a restore leaves out of a dump's table of contents: pgvector's indexes, which this server may be unable to hold,
# the rows under them, and the tables that earlier versions had for them. The planner's statistics are taken afresh.
_LEFT_OUT = re.compile(r" (tagrel graph_|TABLE DATA tagrel graph|STATISTICS DATA )")
# pg_restore 17 and later set this whatever the server, and older servers refuse it.
_NEWER_SETTING = b"SET transaction_timeout = 0;\n"


def back_up(engine: Engine, path: Path) -> None:
    """Write a consistent copy of the collection, while workers go on. An earlier file stays until this one is whole."""
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    _refuse_shared_sessions(engine)
    with engine.begin() as db:
        version = int(value(db, "show server_version_num")) // 10_000
        _remember_attached_names(db)
    # Older programs cannot read the server, and newer ones write a file that the server's own cannot read.
    programs = _clients(at_least=version)[0]
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tagrel-") as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        left_out = [f"--exclude-table-data=tagrel.{table}" for table in _WITHOUT_ROWS]
        command = [str(programs / "pg_dump"), "--format=custom", "--schema=tagrel", *left_out, f"--file={draft}"]
        done = subprocess.run([*command, _address(engine)], env=_environment(engine), capture_output=True, text=True)
        if done.returncode:
            raise SetupError(f"cannot write {path}: {_one_line(done.stderr)}")
        draft.replace(path)


def _remember_attached_names(db: Connection) -> None:
    """A restored backup finds a renamed table by its stored name, which no worker may have stored yet."""
    # The schema may be of any revision, the role need not own it, and the server may be a replica.
    may_call = value(db, "select has_function_privilege(to_regproc('tagrel._remember_tables'), 'execute')")
    if may_call and value(db, "show transaction_read_only") == "off":
        run(db, "select tagrel._remember_tables(id) from tagrel.attachments where parent_id is null")


def _refuse_shared_sessions(engine: Engine) -> None:
    """pg_dump empties its search path outside any transaction.

    Behind a pooler that shares sessions, that breaks other clients, and the dump itself may run without it. Two clients
    that ask in this order see a session each only if there is no such pooler.
    """
    with autocommit(engine) as one, autocommit(engine) as other:
        a, b, c, d = (value(db, "select pg_backend_pid()") for db in (one, other, other, one))
    if not a == d != b == c:
        raise SetupError(
            "TAGREL_DATABASE_URL leads to a pooler in transaction mode, such as PgBouncer, whose other clients a "
            "backup would break. For this command, set it to the server's own address, or to a pool in session mode."
        )


def restore(engine: Engine, path: Path, replace: bool) -> None:
    """Put the backup in place of tagrel's schema. Whatever goes wrong, the database stays as it was."""
    programs = _clients(at_least=OLDEST_VERSION)[-1]  # the newest reads the files of all the others
    read = [str(programs / "pg_restore"), "--schema=tagrel", "--no-owner", "--no-privileges", str(path.resolve())]
    contents = _contents(read, path)
    with engine.connect() as db:
        _check_replaceable(db, replace)
    write = [str(programs / "psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", _address(engine)]
    with (
        tempfile.NamedTemporaryFile("w") as chosen,
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            write, env=_environment(engine), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors
        ) as psql,
    ):
        assert psql.stdin is not None
        print(*contents, sep="\n", file=chosen, flush=True)
        is_read = False
        # The commit is sent only once the whole file has been read. Without it, the end of the input rolls back.
        # The dump's settings are reset before it, because a pooler may give this session to another client.
        with suppress(BrokenPipeError), psql.stdin as script:
            script.write(f"begin; set client_min_messages = warning; {_NOTE_REVOKED} {_EMPTY_SCHEMA}".encode())
            is_read = _copy_script([*read, f"--use-list={chosen.name}", "--file=-"], script, errors)
            if is_read:
                script.write(f"{_REFUSE_NEWER} {_VOID_CURSORS} {_REVOKE_AGAIN} reset all; commit;\n".encode())
        if psql.wait() or not is_read:
            errors.seek(0)
            raise InputError(f"cannot restore {path}: {_one_line(errors.read())}. Nothing was changed.")


def _contents(read: list[str], path: Path) -> list[str]:
    """The entries of the file's table of contents that are to be restored."""
    listing = subprocess.run([*read, "--list"], capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"})
    if "unsupported version" in listing.stderr:
        raise SetupError(f"{path} was written by a newer PostgreSQL than {read[0]}. Install that version's client.")
    if "TABLE DATA tagrel alembic_version" not in listing.stdout:
        cause = _one_line(listing.stderr) or "it holds no tagrel schema"
        raise InputError(f"{path} is not a file that `tagrel db backup` or `pg_dump --format=custom` wrote ({cause})")
    return [entry for entry in listing.stdout.splitlines() if not _LEFT_OUT.search(entry)]


def _copy_script(read: list[str], script: IO[bytes], errors: IO[str]) -> bool:
    """Pass on the SQL that pg_restore prints. Returns whether that was all of it."""
    with subprocess.Popen(read, stdout=subprocess.PIPE, stderr=errors) as pg_restore:
        assert pg_restore.stdout is not None
        for line in pg_restore.stdout:
            if line != _NEWER_SETTING:
                script.write(line)
            if line.startswith(b"CREATE "):  # The settings have ended, and the rows must pass as they are.
                break
        shutil.copyfileobj(pg_restore.stdout, script)
    return pg_restore.returncode == 0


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


def _clients(at_least: int) -> list[Path]:
    """The folders of PostgreSQL's client programs, oldest first."""
    installed = folders_with("pg_dump", "pg_restore", "psql")
    if usable := [installed[version] for version in sorted(installed) if version >= at_least]:
        return usable
    raise SetupError(
        f"this needs the client programs of PostgreSQL {at_least} or later. "
        f"On Debian: sudo apt-get install postgresql-client-{at_least}"
    )


def _address(engine: Engine) -> str:
    """The --dbname argument. It has no password, because other users could read that in the list of processes."""
    return f"--dbname={public_url(engine)}"


def _environment(engine: Engine) -> dict[str, str]:
    password = engine.url.password or engine.url.query.get("password")
    return {**os.environ, **({"PGPASSWORD": str(password)} if password else {})}


def _one_line(text: str) -> str:
    return " ".join(text.split())[:500]
