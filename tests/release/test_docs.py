"""The manual says what the product does."""

import re
from pathlib import Path

import click
import pytest

from tagrel_index.cli.root import tagrel
from tagrel_index.settings import CollectionSettings, Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def anchors(path):
    """The page's headings, as GitHub spells them in an address."""
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_sql_recipes_run_and_find_something(learned):
    setup, *recipes = re.findall(r"```sql\n(.*?)```", page("sql.md"), re.DOTALL)
    learned.sql(setup)
    learned.sql("update tagrel.images set key = '1' where key = 'dog/0'; insert into photos values (1)")
    assert len(recipes) >= 5
    for recipe in recipes:
        assert learned.sql(recipe), recipe


def test_the_sql_reference_has_every_public_view_column_and_function(service):
    text = page("sql.md")
    views = r"""
        select table_name, string_agg(column_name, ', ' order by ordinal_position) from information_schema.columns
        join information_schema.views using (table_schema, table_name)
        where table_schema = 'tagrel' and table_name not like '\_%' group by 1
    """
    assert [view for view, columns in service.sql(views) if f"| `{view}` | `{columns}`" not in text] == []
    functions = r"select proname from pg_proc where pronamespace = 'tagrel'::regnamespace and proname not like '\_%'"
    assert [name for name in service.column(functions) if f"`{name}(" not in text] == []


def test_every_setting_is_documented_with_its_default():
    documented = dict(re.findall(r"^\| `(\w+)` \| `?([^|`]*)", page("settings.md"), re.MULTILINE))
    assert documented.keys() == Settings.model_fields.keys()
    del documented["engine_weights"]
    assert CollectionSettings.model_validate(documented) == CollectionSettings()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_commands_and_their_flags_exist(path):
    for line in re.findall(r"(?:^|`)tagrel ([a-z][^`#\n]*)", path.read_text(encoding="utf-8"), re.MULTILINE):
        command, words = tagrel, line.split()
        if not any(word.startswith("-") for word in words) and words[0] not in tagrel.commands:
            continue  # a sentence about tagrel
        while isinstance(command, click.Group) and words and words[0].split("|")[0] in command.commands:
            command = command.commands[words.pop(0).split("|")[0]]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", line)) <= flags | {"--help"}, line


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    broken = []
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        if not linked.exists() or (heading and heading not in anchors(linked)):
            broken.append(f"{target}#{heading}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in PAGES[1:] if f"({path.relative_to(ROOT).as_posix()})" not in readme] == []
