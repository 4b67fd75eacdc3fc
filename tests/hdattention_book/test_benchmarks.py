import io
import json

import pandas as pd
import pytest

from hdattention_book import benchmarks

ORIGIN = {"machine": "a <machine>", "commit": "0123456789abc", "changed": True, "date": "today"}
COLUMNS = ["label", "theory", "training", "sem", "sampling_error", "convex", "caveats", "failed"]
POINTS = [
    ["direct", 0.5, 0.55, 0.015, 0.02, True, "", False],
    ["untied", 0.2, 0.1, 0.01, 0.0, False, "sampling", False],
    ["three heads", None, 0.3, 0.01, None, False, "", True],
]


def recorded(book, **parts):
    (book / "benchmarks").mkdir()
    results = {name: ORIGIN | {"rows": rows} for name, rows in parts.items()}
    (book / "benchmarks" / "results.json").write_text(json.dumps(results))
    return benchmarks.fragments()


def test_a_part_is_a_table_of_its_rows_with_its_origin(book):
    files = recorded(book, speed=[{"What": "`solve`", "Seconds": 0.012345}])
    text = " ".join(files["generated/benchmarks/speed.md"].split())
    assert "| What | Seconds |" in text and "| `solve` | 0.0123 |" in text
    origins = files["generated/benchmarks/origins.md"]
    assert r"| `speed` | a \<machine\> | `0123456789` with changes | today |" in origins
    assert "Not recorded" in files["generated/benchmarks/solver.md"]


def test_the_combinations_are_one_figure_that_keeps_its_failures(book):
    files = recorded(book, combinations=[dict(zip(COLUMNS, row, strict=True)) for row in POINTS])
    stem = "generated/figures/benchmarks-combinations"
    assert f"{stem}.png" in files["generated/benchmarks/combinations_figure.md"]
    assert "Of the 3, 1 failed" in files["generated/benchmarks/combinations_figure.md"]
    assert "| three heads | – | 0.3 | – | failed |" in files["generated/benchmarks/combinations.md"]
    assert files[f"{stem}.png"].startswith(b"\x89PNG") and files[f"{stem}.pdf"].startswith(b"%PDF")
    drawn = pd.read_csv(io.BytesIO(files[f"{stem}.csv"]), index_col="label")
    assert list(drawn.loc["direct", ["gap", "bar"]]) == pytest.approx([10, 5])
    assert drawn.loc["untied", "gap"] == pytest.approx(-50) and drawn.loc["three heads", "failed"]
