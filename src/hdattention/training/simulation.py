"""One run: draw the samples of a seed, minimise, and compare with the target."""

from dataclasses import replace

from hdattention.model.problem import Problem
from hdattention.model.students import make_student
from hdattention.support.arrays import Array
from hdattention.training import data
from hdattention.training.devices import device_named
from hdattention.training.objective import FullBatch, Objective, Online
from hdattention.training.observer import Observer
from hdattention.training.options import Options
from hdattention.training.run import Run
from hdattention.training.starts import initial_weights, starts_for
from hdattention.training.trainer import Watch, minimise


def train(problem: Problem, d: int, seed: int, options: Options, watch: Watch | None = None) -> Run:
    """Train on the data that `seed` stands for, once `check_trainable` has let the run pass.

    Of several starts, the one that ends at the lowest objective wins. The test error has no say.
    """
    starts = starts_for(problem, options)
    runs = [_train_once(problem, d, seed, replace(options, start=start), watch) for start in starts]
    lowest = min(runs, key=lambda run: run.train_loss)
    return replace(lowest, options=options)


def _train_once(problem: Problem, d: int, seed: int, options: Options, watch: Watch | None) -> Run:
    objective: Objective
    if options.online:
        objective = _online_objective(problem, d, seed, options)
    else:
        objective = seeded_objective(problem, d, seed, options.device)
    V = initial_weights(problem, objective.student, seed, options)
    observer = Observer(problem, objective, seed, options)

    def show(step: int, V: Array) -> None:
        if watch:
            S = objective.student.matrix(V).copy()  # a direct student's S is V itself
            watch(step, S if problem.several_heads else S[0])

    one_target = problem.target_heads == 1
    ending = minimise(objective, V, options, observer.record, one_target=one_target, watch=show)
    return observer.finish(ending, started=options.start)


def seeded_objective(problem: Problem, d: int, seed: int, device: str = "cpu") -> FullBatch:
    """The objective on the training set of `seed`. A larger α only adds samples."""
    samples = data.draw_samples(problem, d, seed, "train", data.sample_count(problem, d))
    student = make_student(problem.head, d)
    return FullBatch(student, samples, data.scoring_for(problem), device_named(device))


def _online_objective(problem: Problem, d: int, seed: int, options: Options) -> Online:
    return Online(
        make_student(problem.head, d),
        data.SampleSource(problem, d, seed, "train").take,
        data.scoring_for(problem),
        device_named(options.device),
        options.batch,
        n=problem.alpha * d**2,
    )
