import sys

import click
import pytest

from tagrel_index.cli.options import among_option
from tagrel_index.cli.output import print_table


def test_a_narrow_terminal_wraps_the_long_column_and_spells_out_lists(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    row = ["too_few_examples", ["dog", "cat"], {"hue": "red"}, "word " * 40, "other " * 40]
    print_table(["state", "tags", "fields", "reason", "description"], [row])
    printed = capsys.readouterr().out
    assert all(cell in printed for cell in ("too_few_examples", "dog, cat", "hue=red"))
    assert printed.count("word") == 40


def test_a_spare_column_of_zeros_is_left_out_of_a_terminal_but_not_of_a_pipe(capsys, monkeypatch):
    def header():
        print_table(["tag", "examples", "clicked", "searched"], [["dog", 0, 0, 0], ["cat", 0, 0, 3]], spare=spare)
        printed = capsys.readouterr().out
        return [name for name in ("examples", "clicked", "searched") if name in printed]

    spare = ["clicked", "searched"]
    assert header() == ["examples", "clicked", "searched"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert header() == ["examples", "searched"]


def test_an_empty_table_is_a_sentence_in_a_terminal_and_a_header_in_a_pipe(capsys, monkeypatch):
    print_table(["image", "tag"], iter([]))
    assert capsys.readouterr().out.strip() == "image,tag"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["image", "tag"], iter([]))
    assert capsys.readouterr().out == "There are none.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_keys_is_read_as_windows_saves_it(tmp_path, encoding):
    (keys := tmp_path / "keys.txt").write_bytes("café/1.jpg\r\nb.jpg\r\n".encode(encoding))
    command = click.command()(among_option(lambda among: among))
    assert command.main(["--among", str(keys)], standalone_mode=False) == ["café/1.jpg", "b.jpg"]
