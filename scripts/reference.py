"""Write the pages of docs/reference/ from the help texts, docstrings and SQL comments.

python scripts/reference.py

It starts a private cluster in a temporary folder, because the SQL and its rights are read from an installed schema.
"""

import ast
import inspect
import json
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
from pydantic import BaseModel
from sqlalchemy import Connection, Engine, text

from tagrel_index.cli.root import tagrel
from tagrel_index.settings import CollectionSettings, Settings
from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.database.schema import open_database
from tagrel_index.web.app import create_app

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- scripts/reference.py writes this page. Change the text in the code, and run it again. -->"
INPUT_TABLES = ["images", "user_tags", "captions", "clicks", "search_results", "judgments", "user_vectors"]
SHARED_FROM = 3
"""A flag that so many commands have is described once, at the end of the page."""


def line(words: str | None) -> str:
    return " ".join((words or "").split())


def names(some: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in some)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(line(cell).replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def command_tree(context: click.Context) -> Iterator[click.Context]:
    yield context
    if isinstance(context.command, click.Group):
        for name, command in sorted(context.command.commands.items()):
            yield from command_tree(click.Context(command, context, name))


def flags_of(context: click.Context) -> list[tuple[str, str]]:
    """Each flag as `--help` spells it, with its help."""
    records = (option.get_help_record(context) for option in context.command.params if isinstance(option, click.Option))
    return [(flag.removesuffix(" RANGE"), meaning) for flag, meaning in filter(None, records)]


def commands() -> Iterator[str]:
    root, *contexts = command_tree(click.Context(tagrel, info_name="tagrel"))
    uses = Counter(flag for context in contexts for flag in flags_of(context))
    # Where one name has several meanings, the commonest comes last, and is the one that is kept.
    by_name = {flag[0].split()[0]: flag for flag, count in reversed(uses.most_common()) if count >= SHARED_FROM}
    shared = set(by_name.values())
    yield "# Commands"
    yield inspect.cleandoc(tagrel.help or "")
    yield "A flag that is only named below is [described at the end](#shared-flags)."
    for context in contexts:
        arguments = [piece for parameter in context.command.params for piece in parameter.get_usage_pieces(context)]
        yield f"{'##' if context.parent is root else '###'} {' '.join([context.command_path, *arguments])}"
        flags = flags_of(context)
        named = [flag.split()[0] for flag, meaning in flags if (flag, meaning) in shared]
        yield line(context.command.help) + (f" Flags: {names(named)}." if named else "")
        if own := [f"- `{flag}` {line(meaning)}".rstrip() for flag, meaning in flags if (flag, meaning) not in shared]:
            yield "\n".join(own)
    yield "## Shared flags"
    yield table(["flag", "meaning"], ((f"`{flag}`", meaning) for flag, meaning in sorted(shared)))


def attribute_docstrings(model: type[BaseModel]) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(model)).body
    return {
        field.target.id: ast.literal_eval(after.value)
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def settings() -> Iterator[str]:
    # A default that depends on the machine is left to its docstring.
    defaults = {name: field.default for name, field in Settings.model_fields.items() if not field.default_factory}
    defaults |= CollectionSettings().model_dump()
    schemas = Settings.model_json_schema()["properties"]

    def values(name: str) -> str:
        default = defaults.get(name)
        shown = "" if default is None else names([default if isinstance(default, str) else json.dumps(default)])
        others = [choice for choice in schemas[name].get("enum", ()) if choice != default]
        return f"{shown} (or {names(others)})" if others else shown

    yield "# Settings"
    for title, model in ("Of the collection", CollectionSettings), ("Of a machine", Settings):
        yield f"## {title}"
        yield inspect.cleandoc(model.__doc__ or "")
        rows = (
            (f"`{name}`", f"`TAGREL_{name.upper()}`", values(name), meaning)
            for name, meaning in attribute_docstrings(model).items()
        )
        yield table(["name", "variable", "default", "meaning"], rows)


def body_fields(schema: dict[str, Any], definitions: dict[str, Any]) -> list[str]:
    if "$ref" in schema:
        return list(definitions[schema["$ref"].rpartition("/")[2]].get("properties", ()))
    inner = [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]
    return list(dict.fromkeys(field for part in inner for field in body_fields(part, definitions)))


def with_choices(parameter: dict[str, Any]) -> str:
    choices = parameter["schema"].get("enum")
    return f"{parameter['name']}={'|'.join(choices)}" if choices else parameter["name"]


def routes(document: dict[str, Any]) -> Iterator[str]:
    subjects = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            query = [with_choices(given) for given in route.get("parameters", ()) if given["in"] == "query"]
            bodies = [body["schema"] for body in route.get("requestBody", {}).get("content", {}).values()]
            fields = body_fields({"anyOf": bodies}, document["components"]["schemas"])
            request = f"`{method.upper()} {path.removeprefix('/api/v1/')}`"
            subjects[route["tags"][0]].append((request, route["description"], names(query), names(fields)))
    yield "# HTTP routes"
    yield (
        "All are under `/api/v1/`. [The HTTP API](../http.md) has examples, errors and access. The server's "
        "`/openapi.json` describes every parameter and response, and `/docs` lists the routes in a browser."
    )
    for subject, rows in subjects.items():
        yield f"## {subject.capitalize()}"
        yield table(["request", "does", "query", "body"], rows)


RELATIONS = r"""
    select relname, relkind = 'v', string_agg(attname, ', ' order by attnum), obj_description(c.oid, 'pg_class'),
        string_agg(format('`%s`: ', attname) || col_description(c.oid, attnum), ' ' order by attnum)
    from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = ''
    where relnamespace = 'tagrel'::regnamespace
      and (relkind = 'v' and relname not like '\_%' or relname = any (:tables))
    group by c.oid order by array_position(:tables, relname::text), relname
"""
# A routine is shown with the least level that may call it. An optional argument has => and its default, unless null.
ROUTINES = r"""
    select proname,
        (select string_agg(name || coalesce(' =>' || regexp_replace(' ' || usual, '^ NULL.*|::.*', ''), ''), ', '
            order by place) from unnest(proargnames[1:pronargs]) with ordinality given (name, place),
            pg_get_function_arg_default(p.oid, cast(place as integer)) usual),
        array_to_string(proargnames[pronargs + 1:], ', '),
        coalesce((select level from unnest(cast(:levels as text[])) with ordinality levels (level, place)
            where has_function_privilege('reference_' || level, p.oid, 'execute') order by place limit 1), 'owner'),
        obj_description(p.oid, 'pg_proc')
    from pg_proc p where pronamespace = 'tagrel'::regnamespace and proname not like '\_%' order by proname
"""


def sql(db: Connection) -> Iterator[str]:
    levels = ["reader", "writer", "admin"]
    for level in levels:  # The transaction is never committed, so these roles do not last.
        db.exec_driver_sql(f"create role reference_{level}; select tagrel.grant_access('reference_{level}', '{level}')")
    relations = db.execute(text(RELATIONS), {"tables": INPUT_TABLES}).all()
    yield "# Tables, views and functions"
    yield (
        "These are the public names of the schema `tagrel`, which later versions will keep. All others are internal. "
        "[SQL](../sql.md) has recipes."
    )
    for title, views in ("Tables that you write", False), ("Views", True):
        yield f"## {title}"
        rows = (
            (f"`{name}`", f"`{columns}`", f"{comment} {notes or ''}")
            for name, is_view, columns, comment, notes in relations
            if is_view == views
        )
        yield table(["name", "columns", "holds"], rows)
    yield "## Functions"
    yield "An argument with `=>` is optional. The role is the least [level](../operations.md#roles) that may call it."
    rows = (
        (f"`{name}({arguments or ''})`", role, comment + (f" Gives `{columns}`." if columns else ""))
        for name, arguments, columns, role, comment in db.execute(text(ROUTINES), {"levels": levels})
    )
    yield table(["function", "role", "does"], rows)


def pages(machine: Settings, engine: Engine) -> dict[Path, str]:
    with engine.connect() as db:
        made = {
            "commands.md": commands(),
            "settings.md": settings(),
            "routes.md": routes(create_app(machine, engine).openapi()),
            "sql.md": sql(db),
        }
        return {FOLDER / name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in made.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        home.chmod(0o711)  # Under root the server has an account of its own, which must be able to enter.
        machine, cluster = Settings(home=home, database_url=None), Cluster(home)
        try:
            for path, page in pages(machine, open_database(machine)).items():
                path.write_text(page, encoding="utf-8")
        finally:
            cluster.stop("immediate")
            shutil.rmtree(cluster.sockets, ignore_errors=True)


if __name__ == "__main__":
    main()
