import matplotlib.pyplot as plt
import pytest
from matplotlib.patches import Patch

from hdattention import plotting
from hdattention.plotting.layout import isolate


@pytest.fixture
def panels():
    figure, (left, right) = plotting.panels(2)
    left.plot([0, 1], color="red", label="tied")
    left.plot([1, 0], color="blue", label="direct")
    left.stairs([1], [0, 1], color="green", fill=True, label="training")
    yield figure, left, right
    plt.close(figure)


def entries(figure):
    legends = [*figure.legends, *(ax.get_legend() for ax in figure.axes if ax.get_legend())]
    return sorted(text.get_text() for legend in legends for text in legend.get_texts())


def test_a_lone_panel_keeps_the_shared_entries_that_it_needs_and_their_title(panels):
    figure, left, right = panels
    left.plot([], [], "k--", label="at large d")
    right.stairs([1], [0, 1], color="black", label="_training")
    right.plot([0, 1], color="red", label="_test error")
    plotting.threshold(right, 0.5, color="blue")
    plotting.legend(figure, title="students")
    isolate(figure, 2)
    assert entries(figure) == ["at large d", "tied", "training"]
    assert figure.legends[0].get_title().get_text() == "students"


def test_a_panel_with_its_own_legend_gains_only_the_entries_that_it_names(panels):
    figure, left, right = panels
    right.plot([0, 1], color="blue", label="_direct, small")
    right.plot([0, 1], color="red", label="_another thing")
    right.plot([], [], "ko", label="small")
    plotting.legend(left)
    plotting.legend(right)
    isolate(figure, 2)
    assert entries(figure) == ["direct", "small"]


def test_a_legend_of_made_up_handles_stays(panels):
    figure, *_ = panels
    figure.legend([Patch(color="grey")], ["no solution"])
    isolate(figure, 2)
    assert entries(figure) == ["no solution"]
