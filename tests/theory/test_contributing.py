"""The guide's new student, as it stands there, has a theory that its training follows."""

import re

import matplotlib.pyplot as plt
import pytest

import hdattention as hd
from hdattention import plotting
from hdattention.model.students import STUDENTS
from hdattention_book.sources import root


def test_a_student_is_one_class_and_its_registration(monkeypatch, capsys):
    guide = (root() / "book" / "contributing.md").read_text(encoding="utf-8")
    code = re.search(r"## Add a student.*?```python\n(.*?)```", guide, re.DOTALL)[1]
    monkeypatch.setitem(STUDENTS, "free", None)  # so that it is taken out again
    names = {}
    exec(code, names)
    theory, trained = map(float, capsys.readouterr().out.split())
    assert trained == pytest.approx(theory, rel=0.06)

    quartic = hd.Penalty(lambda W: W.pow(4).sum() / 3)
    other = names["free"].replace(regulariser=quartic, weight_decay=0.3)
    solution, run = hd.solve(other), hd.simulate(other, d=40)
    for name in ("test_error", "train_loss", "q"):
        assert getattr(run, name) == pytest.approx(getattr(solution, name), rel=0.06), name
    assert hd.layer(other, 10).query_key().shape == (10, 10)
    figure, ax = plotting.panels()
    plotting.spectrum(ax, hd.simulate(names["free"], d=12))
    assert ax.get_xlabel() == "singular value"
    plt.close(figure)
