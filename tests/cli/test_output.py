import sys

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
