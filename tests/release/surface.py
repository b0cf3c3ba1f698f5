"""Everything that programs may rely on, one promise a line.

`python -m pytest tests/release/test_surface.py` names the lines to add to surface.txt. None is ever taken out.
"""

import inspect
import re
from pathlib import Path

import click

import tagrel_index
from scripts.reference import INPUT_TABLES
from tagrel_index.cli.root import tagrel
from tagrel_index.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def documented_names():
    """{name: (whether it is called, its members)}, from the library's reference."""
    table = (DOCS / "python.md").read_text(encoding="utf-8").partition("## Reference")[2]
    rows = [line.split("|")[1:3] for line in table.splitlines() if line.startswith("| `")]
    return {
        name: (bool(called), re.findall(r"`(\w+)`", members))
        for names, members in rows
        for name, called in re.findall(r"`(\w+)(\(\))?`", names)
    }


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            yield f"python {name}({parameter.name})"
            if parameter.kind != parameter.KEYWORD_ONLY:
                yield f"python {name}({parameter.name}) is argument {place}"
            if parameter.default is not parameter.empty:
                yield f"python {name}({parameter.name}) is optional"


def python():
    for name, (called, members) in documented_names().items():
        thing = getattr(tagrel_index, name)
        yield f"python {name}"
        yield from _parameters(name, thing) if called else ()
        for member in members:
            fields = getattr(thing, "__annotations__", {})
            if member in fields or hasattr(thing, member):
                yield f"python {name}.{member}"
            if inspect.isroutine(getattr(thing, member, None)):
                yield from _parameters(f"{name}.{member}", getattr(thing, member))
    yield from (f"python PRESETS[{preset}]" for preset in tagrel_index.PRESETS)


def commands(command=tagrel, path="tagrel"):
    yield f"command {path}"
    for parameter in command.params:
        for flag in parameter.opts + parameter.secondary_opts:
            yield f"command {path} {flag if flag.startswith('-') else flag.upper()}"
            yield from (f"command {path} {flag} {choice}" for choice in getattr(parameter.type, "choices", ()))
    for name, inner in command.commands.items() if isinstance(command, click.Group) else ():
        yield from commands(inner, f"{path} {name}")


def settings():
    for name, field in Settings.model_json_schema()["properties"].items():
        yield f"setting {name}"
        yield from (f"setting {name} = {choice}" for choice in field.get("enum", ()))


def _fields(schema, definitions, path=""):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for inner in [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]:
        yield from _fields(inner, definitions, path)
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}{name}"
        yield from _fields(inner, definitions, f"{path}{name}.")


def routes(client):
    document = client.get("/openapi.json").json()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            yield from (f"{route} ?{parameter['name']}" for parameter in operation.get("parameters", ()))
            answers = [("gives", answer) for status, answer in operation["responses"].items() if status < "300"]
            for verb, body in [("takes", operation.get("requestBody", {})), *answers]:
                for content in body.get("content", {}).values():
                    fields = _fields(content.get("schema", {}), document["components"]["schemas"])
                    yield from (f"{route} {verb} {field}" for field in fields)
    yield from (f"metric {name}" for name in re.findall(r"# TYPE (\w+)(?<!_created) ", client.get("/metrics").text))


def sql(service):
    return service.column(
        r"""
        select format('sql %s.%s is column %s, %s', table_name, column_name, ordinal_position, udt_name)
        from information_schema.columns join information_schema.tables using (table_schema, table_name)
        where table_schema = 'tagrel' and is_generated = 'NEVER'
          and (table_type = 'VIEW' and table_name not like '\_%' or table_name = any (:input))
        union all
        select format('sql %s() %s %s is number %s, %s', routine_name, lower(parameter_mode), parameter_name,
            row_number() over (partition by specific_name, parameter_mode order by ordinal_position), p.udt_name)
        from information_schema.routines r join information_schema.parameters p using (specific_schema, specific_name)
        where specific_schema = 'tagrel' and routine_name not like '\_%'
        union all
        select format('sql %s() returns %s', proname, prorettype::regtype) from pg_proc
        where pronamespace = 'tagrel'::regnamespace and proname not like '\_%'
        """,
        input=INPUT_TABLES,
    )
