import json

import pytest

import edgeproof
from edgeproof.cli.app import main
from tests.db.plans import new_run
from tests.support import rows

WRITES = [
    "DELETE FROM ep_stage_input",
    "UPDATE ep_run SET study = 'changed'",
    "DROP VIEW results",
    "CREATE TABLE mine (x INTEGER)",
    "CREATE TEMP TABLE mine (x INTEGER)",
    "SELECT 1; DELETE FROM ep_stage_input",
    "SELECT 1; COMMIT; DELETE FROM ep_stage_input; COMMIT",
    "WITH gone AS (DELETE FROM ep_stage_input RETURNING 1) SELECT * FROM gone",
    "DELETE FROM ep_stage_input RETURNING 1",
    "SELECT * INTO mine FROM runs",
    "SELECT setval('ep_run_run_id_seq', 50)",
    "PRAGMA query_only = OFF",
    "ATTACH '{folder}/made.db' AS other",
    "VACUUM INTO '{folder}/made.db'",
    "COPY (SELECT 1) TO '{folder}/made.db'",
]


def test_sql_cannot_write(database, tmp_path, capsys):
    new_run(database)
    before = [rows(f"SELECT * FROM {table}") for table in ("ep_run", "ep_stage_input", "results")]
    for statement in WRITES:
        assert main(["sql", statement.format(folder=tmp_path)]) == 2, statement
        assert "read-only" in capsys.readouterr().err
    assert [rows(f"SELECT * FROM {table}") for table in ("ep_run", "ep_stage_input", "results")] == before
    assert not (tmp_path / "made.db").exists()
    assert new_run(database)[0] == 2  # and our own connections still write


def test_the_formats_agree_and_text_stays_text(database, capsys):
    query = (
        "SELECT '=1+1' AS a, '[red]50%:x' AS b, -0.5 AS c, NULL AS d, count(*) AS n FROM runs; -- none yet"
    )
    assert main(["sql", query, "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == [
        {"a": "=1+1", "b": "[red]50%:x", "c": -0.5, "d": None, "n": 0}
    ]
    assert main(["sql", query, "--format", "csv"]) == 0
    assert capsys.readouterr().out == "a,b,c,d,n\n'=1+1,[red]50%:x,-0.5,,0\n"
    assert main(["sql", query]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["=1+1", "[red]50%:x", "-0.5", "0"]
    assert main(["sql", "SELECT * FROM runs", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == []


def test_query_gives_a_data_frame_even_with_no_rows(database):
    assert list(edgeproof.query("SELECT run_id, study FROM runs").columns) == ["run_id", "study"]
    new_run(database, "shelf")
    assert edgeproof.query("SELECT study FROM runs").study.tolist() == ["shelf"]


@pytest.mark.parametrize("query", ["SELECT * FROM result", "SELECT nope FROM runs", "", "SELEC 1"])
def test_a_wrong_query_is_told_the_views(database, query):
    with pytest.raises(edgeproof.InputError, match="class_results"):
        edgeproof.query(query)


@pytest.mark.parametrize("column", ["top_1", "r.top_1"])
def test_a_wrong_column_is_told_the_columns(database, column):
    with pytest.raises(edgeproof.InputError, match=r'mean "top1"\?\nThe columns of results are: run_id, '):
        edgeproof.query(f"SELECT {column} FROM Results r")


def test_json_refuses_to_drop_a_column(home, capsys):
    assert main(["sql", "SELECT 1 AS a, 2 AS a", "--json"]) == 2
    assert "Rename one with AS" in capsys.readouterr().err
