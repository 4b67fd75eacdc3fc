"""Minimise an objective: choose an optimiser, and follow its steps until they should stop."""

from collections.abc import Callable, Iterator
from functools import partial

from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.support.arrays import Array
from hdattention.training.descent import adam, gradient_descent
from hdattention.training.objective import FullBatch, Objective
from hdattention.training.options import Options
from hdattention.training.ridgeless import nearly_ridgeless, needs_aids
from hdattention.training.stopping import AT_REST, SLOW_CHECKS, Ending, Stopper, at_rest

DIVERGED = 1e8  # the norm of V, over that of its start or over 1, whichever is larger

# A check costs as much as a pass over 2d samples. With this many times d samples that is little,
# and L-BFGS is checked at every step.
_MANY_SAMPLES = 25
_LBFGS_CHECKS = 5
# Adam and gradient descent creep, so the same certificate would leave them further from the end.
_CREEPING_TOL = 0.25

# An optimiser gives one of these for its start and for each step: the objective there, or the
# weights alone if it has not evaluated the true objective.
Position = Iterate | Array
Record = Callable[[int, Iterate], None]
Watch = Callable[[int, Array], None]  # takes a step and a matrix


def minimise(
    objective: Objective,
    V: Array,
    options: Options,
    record: Record,
    *,
    one_target: bool,
    watch: Watch | None = None,
) -> Ending:
    """Train from the weights V. `one_target` says that a single head made the labels."""
    run = partial(follow, objective=objective, options=options, record=record, watch=watch)
    if not isinstance(objective, FullBatch):
        return run(gradient_descent(objective, V, options.rate))
    if options.optimizer != "lbfgs":
        descend = adam if options.optimizer == "adam" else gradient_descent
        stopper = Stopper(objective, _CREEPING_TOL * options.tol, SLOW_CHECKS)
        return run(descend(objective, V, options.rate), stopper=stopper)

    if one_target and needs_aids(objective):
        # The convex start would bring all starts together.
        convex_start = options.init_seed is None and options.start != "target"
        positions = nearly_ridgeless(objective, V, options.tol, convex_start)
    else:
        positions = lbfgs_from(objective, objective(V))
    every = 1 if objective.n > _MANY_SAMPLES * objective.d else _LBFGS_CHECKS
    return run(positions, stopper=Stopper(objective, options.tol, every))


def lbfgs_from(
    objective: FullBatch, start: Iterate, memory: Memory | None = None
) -> Iterator[Position]:
    yield start
    yield from lbfgs(objective, start, objective.preconditioner, memory)


def follow(
    positions: Iterator[Position],
    objective: Objective,
    options: Options,
    record: Record | None = None,
    stopper: Stopper | None = None,
    *,
    exhausted: str = "stalled",
    watch: Watch | None = None,
) -> Ending:
    """Where an optimiser's positions end.

    Args:
        record: is given the steps that the options ask for.
        stopper: None takes all the steps.
        exhausted: the status if the optimiser gives up.
        watch: is given every step, with its weights.
    """
    status = exhausted
    for step, position in enumerate(positions):
        size = norm(_weights(position))
        if step == 0:
            limit = DIVERGED * max(size, 1.0)
        elif not size < limit:
            status = "diverged"
            break
        steps, last = step, position
        if watch:
            watch(step, _weights(position))
        due = stopper is not None and stopper.is_due(step, isinstance(position, Iterate))
        wanted = options.record and step % options.record == 0
        if due or wanted:
            point = _evaluated(objective, position)
        if record and wanted:
            record(step, point)
        ending = stopper.check(step, point) if stopper and due else None
        if ending and ending.status in AT_REST:
            return ending
        if ending:
            status = ending.status
            break
        if step == options.steps:
            status = "max_steps" if stopper else "finished"
            break

    # The last position may lie between two checks, or meet `tol` but not the stopper's own.
    point = objective.completed(_evaluated(objective, last))
    ending = at_rest(objective, steps, point, options.tol) if stopper else None
    return ending or Ending(point, steps, status)


def _weights(position: Position) -> Array:
    return position.V if isinstance(position, Iterate) else position


def _evaluated(objective: Objective, position: Position) -> Iterate:
    return position if isinstance(position, Iterate) else objective(position)
