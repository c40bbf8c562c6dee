"""Text from a file's name or a label cannot steer the terminal, whichever way a command prints it."""

import csv
import io
import json

import pytest
from rich.panel import Panel
from rich.text import Text

from edgeproof.cli.app import main
from edgeproof.report.console import PlainConsole

NAME = "c\r=2+2\x1b[2J\x9b\x07é.jpg"
SHOWN = r"c\x0d=2+2\x1b[2J\x9b\x07é.jpg"
QUERY = f"SELECT '{NAME}' AS \"{NAME}\", 1 AS n"


@pytest.mark.parametrize("thing", ["a\x1b[2Jb", Text("a\x1b[2Jb"), Panel(Text("a\x1b[2Jb"))])
def test_control_characters_are_written_out_and_styles_still_work(thing):
    file = io.StringIO()
    PlainConsole(file=file, force_terminal=True, color_system="standard").print(thing, style="bold")
    assert r"a\x1b[2Jb" in file.getvalue() and "\x1b[2J" not in file.getvalue()
    assert "\x1b[1m" in file.getvalue()


def test_a_terminal_that_knows_only_ascii_gets_escapes():
    file = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    PlainConsole(file=file).print("café \udcff")
    assert file.buffer.getvalue() == rb"caf\xe9 \udcff" + b"\n"


def test_sql_shows_such_a_name_and_passes_it_on_unchanged(home, capsys):
    assert main(["sql", QUERY]) == 0
    header, _, row = capsys.readouterr().out.splitlines()
    assert (header.split(), row.split()) == ([SHOWN, "n"], [SHOWN, "1"])

    assert main(["sql", QUERY, "--json"]) == 0
    printed = capsys.readouterr().out
    assert json.loads(printed) == [{NAME: NAME, "n": 1}] and printed.replace("\n", "").isprintable()

    assert main(["sql", QUERY, "--format", "csv"]) == 0
    assert list(csv.reader(io.StringIO(capsys.readouterr().out, newline=""))) == [[NAME, "n"], [NAME, "1"]]


def test_an_error_that_quotes_such_a_name(home, capsys):
    assert main(["init", NAME]) == 2
    assert "\x1b" not in (message := capsys.readouterr().err) and r"\x1b[2J" in message
