"""The manual says what the product does."""

import re
from pathlib import Path

import click
import pytest

from scripts import reference
from tagrel_index.cli.root import tagrel
from tagrel_index.settings import Settings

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


def test_the_generated_pages_are_current(service):
    made = reference.pages(service.settings, service.engine)
    assert made.keys() == set(reference.FOLDER.iterdir())
    stale = [path.name for path, text in made.items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run `python scripts/reference.py`"


def test_every_setting_is_described():
    assert re.findall(r"^\| `(\w+)` \|", page("reference/settings.md"), re.MULTILINE) == list(Settings.model_fields)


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
