import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
import typer
from safetensors.numpy import load_file, save_file
from typer.testing import CliRunner

from hdattention import InputError, plotting, pretrained
from hdattention.cli import main
from hdattention.cli.inspect import inspect as command
from hdattention.pretrained.figures import LABELS as STATISTICS
from hdattention.report.plotted import plotted


def inspect(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_table_json_and_csv_agree_with_the_library(folder, tmp_path):
    table = pretrained.read(folder).statistics()
    nulls = {f"{name}_null" for name in STATISTICS}
    assert set(table) == {"layer", "head", *STATISTICS, *nulls}
    result = json.loads(inspect(folder, "--json", "--out", tmp_path / "heads.csv"))
    assert (result["layout"], result["revision"], result["p"]) == ("gpt2", None, 4)
    pd.testing.assert_frame_equal(pd.DataFrame(result["statistics"]), table)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "heads.csv")[table.columns], table)
    lines = [line.split() for line in inspect(folder).splitlines()]
    last = next(line for line in lines if line[:2] == ["1", "2"])
    expected = table.iloc[-1][[*STATISTICS, "balance_null"]]
    np.testing.assert_allclose(np.array(last[2:], float), expected, atol=0.051)
    null = next(line for line in lines if line[:1] == ["null"])
    assert float(null[4]) == pytest.approx(table.tail_null[0], abs=0.0051)


@pytest.mark.filterwarnings("error")
def test_a_dead_head_and_an_odd_name_survive_every_output(folder, tmp_path, monkeypatch):
    tensors = load_file(folder / "model.safetensors")
    tensors["h.0.attn.c_attn.weight"][:, :4] = 0
    save_file(tensors, folder / "model.safetensors")
    name = "=$\\x$[red]"
    folder.rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    result = json.loads(inspect(name, "--json", "--out", "a.csv", "--figure", "a.png"))
    assert result["statistics"][0]["stable_rank"] is None
    assert pd.read_csv("a.csv").model[0] == "'" + name
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert inspect(name).startswith(name)


@pytest.mark.parametrize(
    ("option", "path", "match"),
    [
        ("--figure", "a.gif", "ending of --figure"),
        ("--out", "absent/a.csv", "its folder does not exist"),
        ("--spectra", "absent/a.csv", "its folder does not exist"),
    ],
)
def test_a_bad_output_is_refused_before_the_model_is_opened(tmp_path, option, path, match):
    with pytest.raises(InputError, match=match):
        inspect(tmp_path / "no model", option, tmp_path / path)


def test_the_singular_values_are_written(folder, tmp_path):
    path, spectra = tmp_path / "values.csv", pretrained.read(folder).spectra()
    json.loads(inspect(folder, "--json", "--spectra", path))
    pd.testing.assert_frame_equal(pd.read_csv(path)[spectra.columns], spectra)
    with pytest.raises(InputError, match="must name different files"):
        inspect(folder, "--out", path, "--spectra", path)


def test_a_figures_data_name_each_head_at_its_true_layer(folder):
    table = pretrained.read(folder).statistics()
    figure, ax = plotting.panels()
    pretrained.plot_statistic(ax, table, "gap")
    data = plotted(figure).set_index(["series", "x"])["y"]
    assert len(data) == 2 * len(table)
    for row in table.itertuples():
        assert data[f"head {row.head}", row.layer] == row.gap
        assert data[f"null of head {row.head}", row.layer] == row.gap_null
    assert ax.get_xlim()[0] < -0.2


@pytest.mark.parametrize(("command", "backend"), [("inspect", "agg"), ("figures", "inline")])
def test_a_notebooks_backend_is_not_used_to_write_a_file(monkeypatch, command, backend):
    monkeypatch.setenv("MPLBACKEND", "inline")
    monkeypatch.setattr(sys, "argv", ["hdattention", command, "--help"])
    assert (main(), os.environ["MPLBACKEND"]) == (0, backend)
