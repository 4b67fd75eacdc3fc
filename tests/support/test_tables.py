import csv
import json

import numpy as np
import pandas as pd

from hdattention.support.tables import write_csv


def written(frame, folder):
    write_csv(frame, folder / "table.csv")
    assert [path.name for path in folder.iterdir()] == ["table.csv"]
    with (folder / "table.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", " @x", "λ\r=2"], "x": [-1.5, 0.1 + 0.2, None]})
    assert written(frame, tmp_path) == [
        ["'=name", "x"],
        ["'=1+1", "-1.5"],
        ["' @x", "0.30000000000000004"],
        ["λ\r=2", ""],
    ]


def test_long_arrays_and_named_indexes_are_kept_whole(tmp_path):
    values = np.linspace(0, 1, 2000)
    frame = pd.DataFrame({"eigenvalues": [values]}, index=pd.Index([7], name="seed"))
    seed, cell = written(frame, tmp_path)[1]
    assert (seed, json.loads(cell)) == ("7", values.tolist())
