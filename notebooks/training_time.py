# %% [markdown]
# # Emergence in training time
#
# The paper tells us where training ends. How does it get there? Anyone who has watched a network
# train has seen its error rest for a while and then suddenly drop. In this chapter we follow our
# student through time, and find the same story as in {doc}`emergence_scaling`, with time in the
# place of data: the target's modes are learned one after another, strongest first.
#
# The reason is simple. Training starts from small weights, and the part of them that lies along a
# mode grows exponentially, at a rate in proportion to that mode's strength. Exponential growth is
# invisible for a long time and then over very quickly, so each mode seems to switch on at a moment
# of its own. This analysis is our own, and not the paper's.

# %% tags=["parameters"]
d = 80
noise = 0.5
levels = [2.4, 0.6]  # the two strengths of the staircase's target
shares = [0.1, 0.3]  # and the share of the d modes that has each
starts = [0.3, 0.03, 0.001]  # σ, the standard deviation of the initial weights
widths = [1.0, 0.2]
duration = 20.0
step = 0.05  # in time
batch = 2048
step_sizes = [0.05, 0.025]
step_ds = [20, 40, 80]
onset_d = 40
onset_modes = 4
onset_starts = [1e-2, 1e-4, 1e-6]
gammas = [0.75, 1.0, 1.5]
large_d = 1000000
finite_d = 50
finite_duration = 30.0
alphas = [0.15, 0.5, 2.0]
seeds = 3
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report
from hdattention.scaling import fit_slope

report = Report("training_time", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat


def two_levels(d):
    """A problem whose target has some strong modes, some weak ones, and no others."""
    counts = [round(share * d) for share in shares]
    strengths = np.repeat([*levels, 0], [*counts, d - sum(counts)])
    return hd.Problem(hd.Eigenvalues(strengths), alpha=1, weight_decay=0, noise=noise)


def descend(problem, duration, step, records, optimizer="sgd", **options):
    """Runs whose steps each last `step`, a row each, with about `records` of the steps recorded."""
    steps = round(duration / step)
    return hd.sweep(
        problem,
        optimizer=optimizer,
        learning_rate=step * problem.width**0.5 / 2,
        max_steps=steps,
        record=max(steps // records, 1),
        store=store,
        **options,
    )


def flow_at(problem, times, start, d=None):
    return hd.gradient_flow(problem, times, d, start, store=store)


def history(run):
    """The test error of one such run against time."""
    return pd.DataFrame({"time": run["history_time"], "test_error": run["history_test_error"]})


problem = two_levels(d)

# %% [markdown]
# (training_time-equations)=
# ## The flow
#
# We begin with the cleanest kind of training. Every step gets a fresh batch of samples, so there is
# nothing to overfit and no need for weight decay. If the steps are also small, the noise of the
# batches averages out, and the weights slide straight down the test error. This limit is called
# *gradient flow*.
#
# We know from {doc}`model` that the test error is a function $\Phi(m, q)$ of just two numbers, the
# overlap $m = \operatorname{Tr} S S_0/d$ and the squared norm $q = \operatorname{Tr} S^2/d$. So its
# gradient has two terms, one from each. Since $S$ is proportional to $W W^\top$, the chain rule
# gives, in a suitable unit of time $t$,
#
# $$
# \begin{gathered}
# \frac{dW}{dt} = (\phi_m S_0 - \phi_q S)\, W, \\
# \phi_m = -\frac{\partial \Phi}{\partial m}, \quad \phi_q = 2\, \frac{\partial \Phi}{\partial q} .
# \end{gathered}
# $$ (training_time-flow)
#
# The first term pulls the student towards the target, and the second holds it back as it grows. The
# softmax, the noise and the number of tokens enter only through the two slopes $\phi_m$ and
# $\phi_q$, which change only moderately during training.
#
# **The simplest case.** Suppose that the slopes are constant, and that the student is very wide.
# Random initial weights with a standard deviation $\sigma$ then make $S$ a small multiple of the
# identity, $\sqrt\kappa\, \sigma^2 \mathbb 1$. In the basis of the target's modes $S$ starts
# diagonal and stays so, and {eq}`training_time-flow` falls apart into one equation for each mode:
#
# $$
# \frac{dS_{ii}}{dt} = 2\, (\phi_m s_i - \phi_q S_{ii})\, S_{ii} .
# $$ (training_time-logistic)
#
# This is the logistic equation, which also describes a population with a limited supply of food.
# While $S_{ii}$ is small, it grows like $\exp(2 \phi_m s_i t)$. When it nears $s_i \phi_m/\phi_q$,
# it levels off. Deep linear networks learn in the same way {cite:p}`saxe_exact_solutions`.
#
# **The general case** differs in two ways. The slopes change as the student improves, so they must
# be recomputed from $m$ and $q$ as we go. And a student with only $p$ columns can hold at most $p$
# modes, so the modes compete, and those that come late may find no room. Both can be handled
# exactly at large $d$.
#
# :::{admonition} The solution at any width
# :class: dropdown
# The term $S W$ in {eq}`training_time-flow` is proportional to $W (W^\top W)$, so all it does is
# mix the columns of $W$. The other term only stretches the rows. We can therefore write $W$ as the
# initial weights, with a diagonal matrix $\Gamma$ on their left and a $p \times p$ matrix on their
# right. Putting this into the equation shows that, with $B = W(0)/(pd)^{1/4}$,
#
# $$
# \begin{gathered}
# S = \Gamma B\, (\mathbb 1 + B^\top D B)^{-1} B^\top \Gamma, \\
# \Gamma_i = \exp \int_0^t \phi_m s_i\, dt', \\
# D_i = 2 \int_0^t \phi_q\, \Gamma_i^2\, dt' ,
# \end{gathered}
# $$
#
# where $D$ is diagonal too. It remains to average over the Gaussian matrix $B$. Its row $i$ is
# independent of all the others, so we take that row out of the inverse, much as
# {doc}`erm_asymptotics` left out one sample. What the other rows do to it comes down to one number
# $\chi$, the same for every mode:
#
# $$
# \begin{gathered}
# S_{ii} = \chi \Gamma_i^2\, (1 - \pi_i), \\
# \pi_i = \frac{\chi D_i}{1 + \chi D_i}, \\
# \frac{\chi}{\sqrt\kappa\, \sigma^2} + \frac1p \sum_i \pi_i = 1 .
# \end{gathered}
# $$
#
# Read $\pi_i$ as the share of one column that mode $i$ has taken. The last line then says that the
# free columns and the taken ones add up to all of them. Taking two rows out gives the entries off
# the diagonal, and with them
#
# $$
# \begin{aligned}
# m\,d &= \sum_i s_i S_{ii}, \\
# q\,d &= \sum_i S_{ii}^2 \\
# &\quad + \frac{\big(\sum_i S_{ii}\,(1 - \pi_i)\big)^2}{p - \sum_i \pi_i^2} .
# \end{aligned}
# $$
#
# These determine the slopes for the next instant. {cite:t}`martin_gradient_flow` study gradient
# flow in quadratic networks, and {cite:t}`xu_learning_dynamics` treat the training of attention on
# fresh samples by another method.
# :::
#
# `gradient_flow` integrates these equations. Here it is for a target with a few strong modes and a
# larger group of weak ones. The error falls, rests, and falls again.

# %%
flow = hd.gradient_flow(problem, times=[0, 2, 5, 8, 20], init_scale=0.001)

# %% tags=["hide-input"]
report.table(
    flow[["time", "test_error", "m", "q"]].rename(columns={"test_error": "test error"}),
    "The predicted test error, overlap and squared norm, from $\\sigma = 0.001$.",
    formats={"time": "g", "test error": ".3f", "m": ".3f", "q": ".3f"},
)

# %% [markdown]
# (training_time-plateaus)=
# ## A staircase
#
# For that target we expect a staircase with two steps. At first nothing seems to happen, then the
# strong modes switch on together, and much later the weak ones do. The flat stretches between are
# called *plateaus*. {numref}`training_time-staircase` sets the prediction beside stochastic
# gradient descent, with nothing fitted.

# %% tags=["hide-input"]
PLATEAU = 1.05  # on one, a doubling of time divides the predicted error by less than this


def gap_from_flow(problem, run):
    """How far the run's test error is from the flow's, as a share, at each recorded time."""
    predicted = flow_at(problem, run["history_time"], run["init_scale"])["test_error"]
    return np.abs(run["history_test_error"] / predicted.to_numpy() - 1)


def is_on_plateau(flow, times):
    fall = -np.gradient(np.log2(flow["test_error"]), np.log2(flow["time"]))
    return np.interp(times, flow["time"], fall) < np.log2(PLATEAU)


fig, axes = plotting.panels(len(widths), sharey=True)
shades = plotting.ramp(starts)
on_plateaus, on_drops = [], []
for ax, letter, width in zip(axes, "abcd", widths, strict=False):
    student = problem.replace(width=width)
    online = descend(student, duration, step, 66, init_scale=starts, batch_size=batch)
    for _, run in online.iterrows():
        start = run["init_scale"]
        look = {"color": shades[start], "label": f"$\\sigma$ = {start:g}"}
        line = flow_at(student, np.geomspace(0.25, duration, 100), start)
        plotting.theory(ax, line, "time", "test_error", **look)
        points = history(run)
        shown = np.unique(np.geomspace(1, len(points) - 1, 24, dtype=int))
        plotting.runs(ax, points.iloc[shown], "time", "test_error", markersize=4, **look)

        # The first record is from before any step.
        gaps = gap_from_flow(student, run)[1:]
        flat = is_on_plateau(line, run["history_time"][1:])
        on_plateaus.extend(gaps[flat])
        on_drops.extend(gaps[~flat])
    ax.set(xscale="log", title=rf"({letter}) width $\kappa$ = {width:g}")
plotting.legend(fig)
report.figure(
    "staircase",
    fig,
    caption=f"""From small initial weights the error falls in steps. Lines are the flow, and points are
    single runs on fresh samples, for three sizes $\\sigma$ of the initial weights. Of the target's
    modes {shares[0]:.0%} have the strength {levels[0]}, and {shares[1]:.0%} have {levels[1]}. $d = {d}$,
    $\\Delta = {noise}$, gradient steps that last {step}, batches of {batch:,}.""",
    alt="""Test error against time for three sizes of initial weights and two widths. From small weights
    the curve falls in two steps, later for smaller ones, and the points of training lie along it.""",
)
report.check(
    "With small steps, training on fresh samples follows the flow on its plateaus.",
    on_plateaus,
    reduce="max",
    what="largest gap in test error",
    at_most=0.05,
    worst=0.1,
    fmt=".1%",
)
report.verdict(
    f"""Modes switch on one by one in time. The flow predicts the plateaus between them within
    {np.max(on_plateaus):.1%}, but training takes the drops a little late, and stopping early
    matches weight decay only with plenty of data."""
)
report.glue(plateau_gap=np.max(on_plateaus), drop_gap=np.max(on_drops))

# %% tags=["hide-input"]
FIRST_DROP = 5.6  # by this time it is over


def largest_gap(d, step):
    smaller = two_levels(d)
    runs = descend(smaller, FIRST_DROP, step, 28, init_scale=min(starts), batch_size=batch)
    return gap_from_flow(smaller, runs.iloc[0]).max()


# A row for each step, and a column for each d.
lags = np.array([[largest_gap(size, length) for size in step_ds] for length in step_sizes])
_, at_zero_step = np.polyfit(step_sizes[-2:], lags[-2:], 1)
bounds = {"at_most": 0.9, "worst": 1.1, "fmt": ".2f"}
report.check(
    "Smaller steps narrow the gap between training and the flow on the first drop.",
    lags[1:] / lags[:-1],
    what="largest gap over that with steps twice as long",
    **bounds,
)
report.check(
    "The gap from the flow that small steps leave shrinks as $d$ grows.",
    at_zero_step[1:] / at_zero_step[:-1],
    what="gap, extrapolated to a step of zero, over that at half the $d$",
    **bounds,
)
report.glue(
    small_d=step_ds[0],
    large_d=step_ds[-1],
    small_d_gap=at_zero_step[0],
    large_d_gap=at_zero_step[-1],
)

# %% [markdown]
# Smaller initial weights have further to grow, so they delay each drop, but they leave the plateaus
# at the same heights. From the largest weights the drops merge into one. The narrow student in (b)
# runs out of columns before it has learned all the weak modes, and so it ends higher.
#
# On the plateaus, which we take to be wherever the predicted error falls by less than 5% as time
# doubles, training stays within {glue}`plateau_gap:.1%` of the flow. It takes the drops a little
# late, and they are so steep that this makes a gap of up to {glue}`drop_gap:.0%`. Part of the delay
# comes from the size of the gradient steps, since growth in finite steps is slower than continuous
# growth, as with compound interest. Another part comes from the finite $d$. We can isolate it by
# repeating the first drop with shorter steps, and extrapolating to a step of zero. The gap that is
# left then shrinks as $d$ grows, from {glue}`small_d_gap:.0%` at $d$ = {glue}`small_d` to
# {glue}`large_d_gap:.0%` at $d$ = {glue}`large_d`.
#
# ## When a mode switches on
#
# The logistic equation {eq}`training_time-logistic` also tells us when. A mode starts at a size of
# about $\sigma^2$, and is learned once it has grown to a size of about 1. That takes a time $t_i$
# with $\sigma^2 \exp(2 \phi_m s_i t_i) \approx 1$, so
#
# $$
# t_i \approx \frac{\log(1/\sigma)}{\phi_m\, s_i} .
# $$ (training_time-onset)
#
# A mode that is half as strong takes twice as long. The initial weights matter far less, since they
# enter through a logarithm. To test this, we give every mode a different strength,
# $s_i \propto 1/i$. We then record each mode's *onset*, the time at which its eigenvalue reaches
# half of the value at which the flow ends, and plot it against the rule with $\phi_m = 1$.


# %%
def onset_rule(s, sigma):
    return np.log(1 / sigma) / s


# %% tags=["hide-input"]
ONSET_DURATION, AT_REST = 16, 1e4


def halfway(times, eigenvalues, ends):
    """When each of the strongest modes first passes half of its end, or NaN if it never does."""
    found = []
    for i in range(onset_modes):
        reached = np.maximum.accumulate(eigenvalues[:, i])
        found.append(np.interp(np.log(ends[i] / 2), np.log(reached), times, right=np.nan))
    return found


def draw_modes(ax, flow, run, color):
    predicted = np.stack(flow["eigenvalues"])
    for i in range(onset_modes):
        look = {"color": color, "label": f"_mode {i + 1}"}
        line = flow.assign(size=predicted[:, i]).query("time <= @ONSET_DURATION")
        plotting.theory(ax, line, "time", "size", **look)
        points = history(run).assign(size=run["history_eigenvalues"][:, i])
        plotting.runs(ax, points, "time", "size", markersize=2.5, **look)


steep = problem.replace(target=hd.PowerLaw(1, onset_d))
steep_runs = descend(
    steep, ONSET_DURATION, 0.025, 64, init_scale=onset_starts, batch_size=batch // 2
)
steep_times = np.append(np.linspace(0, ONSET_DURATION, 161), AT_REST)
example_start = onset_starts[len(onset_starts) // 2]

fig, (left, right) = plotting.panels(2)
shades = plotting.ramp(onset_starts)
tables = []
for _, run in steep_runs.iterrows():
    start = run["init_scale"]
    steep_flow = flow_at(steep, steep_times, start)
    sizes = np.stack(steep_flow["eigenvalues"])
    table = pd.DataFrame(
        {
            "mode": np.arange(1, onset_modes + 1),
            "caveats": steep_flow["caveats"].iloc[0],
            "rule": onset_rule(steep.target.values[:onset_modes], start),
            "flow": halfway(steep_times, sizes, sizes[-1]),
            "run": halfway(run["history_time"], run["history_eigenvalues"], sizes[-1]),
        }
    )
    tables.append(table)
    look = {"color": shades[start], "label": f"$\\sigma = 10^{{{np.log10(start):.0f}}}$"}
    plotting.theory(right, table, "rule", "flow", **look)
    plotting.runs(right, table, "rule", "run", **look)
    if start == example_start:
        draw_modes(left, steep_flow, run, shades[start])
left.set(title=f"(a) the {onset_modes} strongest modes", ylabel="eigenvalue")
right.set(title="(b) their onsets", xlim=(0, None), ylim=(0, None))
right.set(xlabel=r"$\log(1/\sigma)/s_i$", ylabel="onset $t_i$")
plotting.legend(fig)
report.figure(
    "onsets",
    fig,
    caption=f"""(a) Modes switch on in order of strength, in the flow (lines) and in one run (points).
    (b) Their onsets, from three sizes of initial weights, fall near one line. The lines are dashed
    because the first mode dominates this target. $\\gamma = 1$, $d = {onset_d}$.""",
    alt="""Eigenvalues that rise one after another, and their onset times, which grow nearly in
    proportion to the logarithm of one over the initial size, divided by the strength.""",
)
onsets = pd.concat(tables).eval("delay = run / flow - 1")
report.check(
    "The flow predicts when each mode switches on.",
    onsets["delay"].abs(),
    reduce="median",
    what="median gap in the onset",
    at_most=0.1,
    fmt=".1%",
)
over_rule = onsets["run"] / onsets["rule"]
report.check(
    "The onset of mode $i$ is roughly in proportion to $\\log(1/\\sigma)/s_i$.",
    over_rule.max(skipna=False) / over_rule.min(skipna=False),
    what="largest over least ratio of the measured onset to that rule",
    at_most=2,
    fmt=".2f",
)
report.glue(
    onset_gap=np.median(onsets["delay"].abs()),
    top_delay=onsets.query("mode == 1")["delay"].mean(skipna=False),
)

# %% [markdown]
# In {numref}`training_time-onsets` the modes take their turns, and the onsets fall near one
# straight line, as the rule says. The full flow predicts them to {glue}`onset_gap:.0%` in the
# median. Its weak point is the first mode, which comes {glue}`top_delay:.0%` later in training. The
# flow assumes Gaussian scores, and that mode is too strong for this to hold ({ref}`model-stops`).
# The third and fourth modes come a little early.
#
# ## From steps to a power law
#
# With many modes the steps become too small and too close to tell apart. What curve do they add up
# to? Read {eq}`training_time-onset` backwards: by the time $t$, the student has learned every mode
# whose strength is above a bar, and that bar falls like $1/t$. If the strengths follow a power law,
# $s_i \propto i^{-\gamma}$ with $\gamma > 1/2$, the last mode to have cleared it is number
# $i^* \propto t^{1/\gamma}$.
#
# The modes that are still missing each cost their squared strength. Together they make up the
# *excess error*, the part of the test error that further training will remove:
#
# $$
# \sum_{i > i^*} s_i^2 \;\propto\; (i^*)^{1 - 2\gamma} \;\propto\; t^{-(2 - 1/\gamma)} .
# $$ (training_time-exponent)
#
# So a power law in the target becomes a power law in time. To see it we need thousands of modes,
# far more than we can train, so this section involves no training. It tests the argument against
# the full flow, whose cost hardly depends on $d$.

# %% tags=["hide-input"]
TINY_START = 1e-8
FIRST_MODE, LAST_MODE = 10, 1000  # the slope is fitted between their onsets
GUIDE_OFFSET = 1.7  # lifts a guide clear of its curve


def late_flow(gamma):
    clean = problem.replace(target=hd.PowerLaw(gamma, large_d), noise=0)
    first_onset = np.log(1 / TINY_START) / clean.target.values[0]
    due = np.logspace(-0.5, 3.5, 49)  # the mode whose onset it is, by the rule
    late = flow_at(clean, first_onset * due**gamma, TINY_START)
    return late.assign(gamma=gamma, due=due.round(6), scaled_time=due**gamma)


flows = pd.concat(late_flow(gamma) for gamma in gammas)
fig, ax = plotting.panels()
plotting.theory(ax, flows, "scaled_time", "excess_error", by="gamma")
slopes = []
for gamma, window in flows.query("@FIRST_MODE <= due <= @LAST_MODE").groupby("gamma"):
    time, excess = window["scaled_time"], window["excess_error"]
    derived = 1 / gamma - 2
    guide = GUIDE_OFFSET * excess.max() * (time / time.min()) ** derived
    name = "derived slope" if gamma == min(gammas) else f"_derived slope, gamma = {gamma:g}"
    ax.plot(time, guide, ":", color=plotting.color("theory"), label=name)
    slopes.append({"derived": derived, "fitted": fit_slope(time, excess).exponent})
ax.set(xscale="log", yscale="log", xlabel="time, in units of the first onset")
plotting.legend(ax, loc="lower left")
report.figure(
    "power_law",
    fig,
    caption=f"""After the first few steps, the staircase is smoothed into a power law. Each dotted line
    has the slope $-(2 - 1/\\gamma)$, and runs from the onset of mode {FIRST_MODE} to that of mode
    {LAST_MODE:,}. This is the flow at $d$ = {large_d:,}, without label noise. It is dashed because
    the first mode dominates.""",
    alt="Three error curves on logarithmic axes that become straight lines, parallel to their guides.",
)
slope_gaps = pd.DataFrame(slopes).eval("abs(fitted / derived - 1)")
report.check(
    "For a power-law target the flow's error falls as $t^{-(2 - 1/\\gamma)}$. No training is involved.",
    slope_gaps,
    what="gap in the exponent",
    at_most=0.1,
    worst=0.2,
    fmt=".1%",
)
report.glue(slope_gap=slope_gaps.max(skipna=False))

# %% [markdown]
# The first few modes of {numref}`training_time-power_law` still make separate steps. After them the
# curves are straight, and along the dotted lines their slopes differ from
# {eq}`training_time-exponent` by at most {glue}`slope_gap:.1%`.
#
# ## When the samples are reused
#
# So far every step had fresh samples. What if we descend on one fixed set of $n = \alpha d^2$,
# still with no weight decay to speak of? The gradient then points at a blurred target,
# $S_0 + \delta Z$, where $Z$ is a Gaussian random matrix and the blur $\delta$ shrinks with more
# data. The strong modes hardly notice. But the noise has weak modes of its own, and in time those
# switch on like any others. That is overfitting.
#
# This suggests that stopping early should do the job of weight decay, since both keep the strong
# modes of a blurred target and drop the weak ones. {numref}`training_time-finite_data` compares the
# two on the same data. We give each its best chance: the time with the least test error, and the
# weight decay that the theory recommends.

# %% tags=["hide-input"]
SMALL, LARGE = 0.03, 1.0  # two sizes of initial weights
LEFT = 1.05  # a run has left the flow once its error is so many times the flow's at the same m

finite = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=1e-9, noise=noise)
tuned = [hd.best_weight_decay(finite.replace(alpha=alpha), store=store) for alpha in alphas]
decayed = hd.sweep([best.problem for best in tuned], finite_d, seeds, store=store)
with_decay = decayed.groupby("alpha")["test_error"].mean(skipna=False)

grid = {"d": finite_d, "seeds": seeds, "alpha": alphas, "init_scale": [SMALL, LARGE]}
with warnings.catch_warnings():  # these runs are meant to stop before they converge
    warnings.filterwarnings("ignore", ".*did not converge")
    reused = descend(finite, finite_duration, 0.1, 50, "gd", **grid)

fig, axes = plotting.panels(2, sharey=True)
shades = plotting.ramp(alphas)
finite_times = [0, *np.geomspace(0.02, finite_duration, 100)]
rows = []
for ax, title, start in zip(axes, ["(a) small", "(b) large"], [SMALL, LARGE], strict=True):
    fresh = flow_at(finite, finite_times, start, finite_d)
    plotting.theory(ax, fresh.query("time > 0.5"), "time", "test_error", like="flow")
    for alpha, group in reused.query("init_scale == @start").groupby("alpha"):
        time = np.mean(list(group["history_time"]), axis=0)
        error = np.mean(list(group["history_test_error"]), axis=0)
        m = np.mean(list(group["history_m"]), axis=0)
        ax.plot(time[1:], error[1:], color=shades[alpha], label=rf"training, $\alpha$ = {alpha:g}")
        name = f"_best weight decay, alpha = {alpha:g}"
        plotting.threshold(ax, with_decay[alpha], name, horizontal=True, color=shades[alpha])

        # Long steps lag behind the flow, so the two are compared at equal overlap.
        has_left = error > LEFT * np.interp(m, fresh["m"], fresh["test_error"])
        ratio = error.min() / with_decay[alpha]
        rows.append({"start": start, "leaves_at": m[np.argmax(has_left)], "ratio": ratio})
    ax.set(xscale="log", title=rf"{title} weights, $\sigma$ = {start:g}")
plotting.legend(fig)
report.figure(
    "finite_data",
    fig,
    caption=f"""Gradient descent on a fixed training set (colours) levels off above the flow, which
    has fresh samples. Each dotted line is the error of training to the end on the same data, with
    the best weight decay. $\\kappa_0 = 0.5$, $\\Delta = {noise}$, $d = {finite_d}$, means of
    {seeds} seeds.""",
    alt="""Test error against time for three amounts of data and two sizes of initial weights. From
    small weights the curves peel off the flow, and from large ones they lie above it throughout.
    All level off or turn up above the level of the best weight decay.""",
)
stopped = pd.DataFrame(rows)
from_small, from_large = stopped.query("start == @SMALL"), stopped.query("start == @LARGE")
report.check(
    "With more data, descent from small weights follows the flow further.",
    np.diff(from_small["leaves_at"]),
    reduce="min",
    what="least gain, from one $\\alpha$ to the next, in the overlap at which it leaves",
    at_least=0.01,
    fmt=".2f",
)
report.check(
    "From small weights, stopping early comes close to the best weight decay.",
    from_small["ratio"],
    what="error at the best time over that at the best weight decay",
    at_most=1.05,
    worst=1.25,
    fmt=".2f",
    expect="in part",
)
report.check(
    "From large weights, stopping early can be far worse than the best weight decay.",
    from_large["ratio"],
    reduce="max",
    what="largest ratio of the error at the best time to that at the best weight decay",
    at_least=1.25,
    fmt=".2f",
)
report.glue(
    plentiful=from_small["ratio"].iloc[-1] - 1,
    scarce=from_small["ratio"].iloc[0] - 1,
    scarce_large=from_large["ratio"].iloc[0] - 1,
)

# %% [markdown]
# From small weights (a), a run stays near the flow at first, and the more data it has, the further
# down it gets before it turns away. With the most data, stopping early costs only
# {glue}`plentiful:.0%` more error than weight decay, but with the least it costs
# {glue}`scarce:.0%`. Time is a blunter tool: weight decay sets the weak directions exactly to zero,
# while a stopped run is caught with some of them half grown.
#
# Time only sorts the modes if they all start near zero. Large initial weights (b) put noise into
# every direction from the outset, and with the least data the best moment to stop is then
# {glue}`scarce_large:.0%` worse than weight decay.
#
# ## What to remember
#
# From small initial weights, each mode grows exponentially at a rate set by its strength, and
# switches on at a time in proportion to $\log(1/\sigma)/s_i$. A target with a few distinct
# strengths therefore gives a staircase of plateaus, and one whose strengths follow a power law
# gives a power law in time. Training longer does what more data did in the paper: it lowers the bar
# that a mode must clear. On a fixed training set the noise clears that bar too in the end, and
# stopping before it does is a rough substitute for weight decay.
#
# ## Exercises
#
# **1.** Solve the logistic equation {eq}`training_time-logistic`, and find when $S_{ii}$ is halfway
# to its end.
#
# :::{admonition} Solution
# :class: dropdown
# The equation is linear in $1/S_{ii}$, which relaxes exponentially to its final value. With
# $S_{ii}(\infty) = s_i \phi_m/\phi_q$,
#
# $$
# \begin{aligned}
# &\frac{S_{ii}(\infty)}{S_{ii}(t)} - 1 \\
# &\quad = \Big(\frac{S_{ii}(\infty)}{S_{ii}(0)} - 1\Big)\, e^{-2 \phi_m s_i t} .
# \end{aligned}
# $$
#
# The mode is halfway when this equals 1. For a small start that is at
# $2 \phi_m s_i t = \log\big(S_{ii}(\infty)/S_{ii}(0)\big)$, which is {eq}`training_time-onset` when
# $\sigma$ is so small that it decides the logarithm.
# :::
#
# **2.** Weight decay adds the term $-(\tilde\lambda/\alpha)\, W$ to {eq}`training_time-flow`, where
# $\tilde\lambda = \lambda\sqrt\kappa$. Where does the flow end then? Compare with
# {doc}`erm_asymptotics`.
#
# :::{admonition} Solution
# :class: dropdown
# At rest each mode has either $S_{ii} = 0$ or $\phi_q S_{ii} = \phi_m s_i - \tilde\lambda/\alpha$.
# That is $\eta \operatorname{ReLU}(S_0 - \varepsilon \mathbb 1)$, with the scale
# $\eta = \phi_m/\phi_q$ and the cut $\varepsilon = \tilde\lambda/(\alpha \phi_m)$. It is the
# paper's formula with no blur, as we should expect from unlimited data. The cell below compares the
# two at a huge $\alpha$.
# :::

# %% tags=["hide-cell"]
plenty = problem.replace(alpha=1e6, weight_decay=1e5)
endings = {
    "the end of the flow": hd.gradient_flow(plenty, [1e4], store=store)["test_error"].iloc[0],
    "the paper's equations": hd.solve(plenty, modes=0, store=store).test_error,
}
report.table(pd.DataFrame([endings]), "The test error, computed in two ways.", formats=".4f")

# %% [markdown]
# **3.** A student has $p$ columns, and the target has $s_i \propto i^{-\gamma}$. When does the
# power law end?
#
# :::{admonition} Solution
# :class: dropdown
# Each learned mode takes one column, so they run out when $i^*$ reaches $p$, at
# $t \propto p^{\gamma}$. The excess error then stays at
# $\sum_{i > p} s_i^2 \propto p^{1 - 2\gamma}$. Training for longer than that is wasted, and so is a
# width beyond $t^{1/\gamma}$.
# :::
