# %% [markdown]
# # Emergence in training time
#
# The paper describes where training ends, and not how it gets there. With fresh samples and small
# steps the whole path can be predicted: modes switch on one by one, the error falls in a staircase,
# and a power-law target smooths that staircase into a power law in time.

# %% tags=["parameters"]
d = 80
noise = 0.5
levels = [2.4, 0.6]  # the two eigenvalues of the staircase's target
shares = [0.1, 0.3]  # and the share of the d modes that has each
starts = [0.3, 0.03, 0.001]
widths = [1.0, 0.2]
duration = 20.0
step = 0.05  # in time
batch = 2048
step_sizes = [0.4, 0.2, 0.1, 0.05, 0.025]
step_ds = [40, 80, 160]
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

report = Report("training_time", lead="staircase", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat


def staircase(d):
    """A problem whose target has two levels of eigenvalues."""
    edges = np.round(np.cumsum(shares) * d)
    values = np.take([*levels, 0], np.searchsorted(edges, np.arange(d), side="right"))
    return hd.Problem(hd.Eigenvalues(values), alpha=1, weight_decay=0, noise=noise)


problem = staircase(d)


def descend(problem, duration, step, records, optimizer="sgd", **options):
    """Runs whose steps each last `step`, a row each, with about that many of them recorded."""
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


def path(run):
    """The test error of one such run against time."""
    return pd.DataFrame({"time": run["history_time"], "test_error": run["history_test_error"]})


def gap_from_flow(problem, run):
    """How far the run's test error is from the flow's, as a share, at each recorded time."""
    flow = flow_at(problem, run["history_time"], run["init_scale"])
    return np.abs(run["history_test_error"] / flow["test_error"].to_numpy() - 1)


# %% [markdown]
# (training_time-equations)=
# ## The flow
#
# Give every step a fresh batch, and make the steps small. The noise of the batches then averages
# out, and the weights slide down the test error itself. By {doc}`model` that error is a function
# $\Phi(m, q)$ of two numbers, the overlap $m = \operatorname{Tr} S S_0/d$ and the squared norm
# $q = \operatorname{Tr} S^2/d$. Write $S = V V^\top$ with $V = W/(pd)^{1/4}$. The chain rule gives
#
# $$
# \begin{gathered}
# \frac{dV}{dt} = (a S_0 - b S - \rho)\, V, \\
# a = -\frac{\partial \Phi}{\partial m}, \quad b = 2\, \frac{\partial \Phi}{\partial q} .
# \end{gathered}
# $$ (training_time-flow)
#
# The target pulls with the strength $a$, the student's own size pushes back with $b$, and
# $\rho = \tilde\lambda/\alpha$ is the weight decay of one sample. The loss, the mask, the noise and
# the number of tokens enter only through $a$ and $b$, which are Gaussian averages over one sample.
# A step of gradient descent lasts $2/\sqrt\kappa$ times its learning rate.
#
# **Solving it.** The equation is cubic, but its cubic term $V\,(V^\top V)$ only mixes the columns of
# $V$. So try $V = E V_0 R$, where $V_0$ is the start and $R$ a $p \times p$ matrix. In the target's
# basis let $E$ and $D$ be diagonal, with
#
# $$
# \begin{aligned}
# E_i &= \exp \int_0^t (a s_i - \rho)\, dt', \\
# D_i &= 2 \int_0^t b\, E_i^2\, dt' .
# \end{aligned}
# $$
#
# Then $(R R^\top)^{-1}$ grows at the rate $2b\, V_0^\top E^2 V_0$, and
#
# $$
# S = E V_0\, (\mathbb 1 + V_0^\top D V_0)^{-1} V_0^\top E .
# $$
#
# The start is Gaussian, with $S_{ii} = v = \sqrt\kappa \cdot \text{start}^2$ on average, where
# "start" is the standard deviation of the weights. Taking one row of $V_0$ out of the inverse, as
# {doc}`erm_asymptotics` did with one sample, leaves a single unknown $\chi$:
#
# $$
# \begin{gathered}
# S_{ii} = \chi E_i^2\, (1 - y_i), \\
# y_i = \frac{\chi D_i}{1 + \chi D_i}, \quad
# \frac{\chi}{v} + \frac1p \sum_i y_i = 1 .
# \end{gathered}
# $$ (training_time-modes)
#
# Read $y_i$ as the share of one column that mode $i$ has taken, and $\chi/v$ as the share of the
# columns that is still free. Taking two rows out gives the entries off the diagonal, and so
#
# $$
# \begin{aligned}
# m\,d &= \sum_i s_i S_{ii}, \\
# q\,d &= \sum_i S_{ii}^2 + \frac{\big(\sum_i S_{ii}\,(1 - y_i)\big)^2}{p - \sum_i y_i^2} .
# \end{aligned}
# $$
#
# These give $a$ and $b$ back, which closes the loop at any width. That modes are learned one at a time
# is known from deep linear networks {cite:p}`saxe_exact_solutions`. {cite:t}`martin_gradient_flow`
# study gradient flow in quadratic networks, and {cite:t}`xu_learning_dynamics` treat online training
# of attention by a hierarchy of moments. Here is the flow for a target with two levels of
# eigenvalues:

# %%
flow = hd.gradient_flow(problem, [0, 3, 6, 30], init_scale=0.001, store=store)
report.table(flow[["time", "test_error", "m", "q", "a", "b"]], formats=".3g")

# %% [markdown]
# (training_time-plateaus)=
# ## Plateaus
#
# A small start should give a staircase: nothing, then the strong level, then the weak one. We set
# training beside it, with nothing fitted. We call a *plateau* any time at which the predicted error falls
# by less than 5% for each doubling of time, and ask for 5% agreement at every one.

# %%
students = [problem.replace(width=width) for width in widths]
runs = [descend(each, duration, step, 66, init_scale=starts, batch_size=batch) for each in students]

# %% tags=["hide-input"]
fig, axes = plotting.panels(2, sharey=True)
shades, times = plotting.ramp(starts), np.geomspace(0.25, duration, 100)
on_plateaus, elsewhere = [], []
for ax, letter, student, table in zip(axes, "ab", students, runs, strict=True):
    for _, run in table.iterrows():
        start = run["init_scale"]
        look = {"color": shades[start], "label": f"start {start:g}"}
        flow = flow_at(student, times, start)
        plotting.theory(ax, flow, "time", "test_error", **look)
        shown = np.unique(np.geomspace(1, len(path(run)) - 1, 24, dtype=int))
        plotting.runs(ax, path(run).iloc[shown], "time", "test_error", markersize=4, **look)
        fall = -np.gradient(np.log2(flow["test_error"]), np.log2(times))
        flat = np.interp(run["history_time"], times, fall)[1:] < np.log2(1.05)
        gaps = gap_from_flow(student, run)[1:]
        on_plateaus.extend(gaps[flat])
        elsewhere.extend(gaps[~flat])
    ax.set(xscale="log", title=rf"({letter}) width $\kappa$ = {student.width:g}")
plotting.legend(fig)
report.figure(
    "staircase",
    fig,
    caption=f"""The flow (lines) and single runs on fresh samples (points). A smaller start delays
    each drop, and leaves the plateaus at their heights; from the largest start the drops merge.
    The narrow student (b) has too few columns for
    all of the weak level, and ends higher. Of the target's eigenvalues {shares[0]:.0%} are {levels[0]}
    and {shares[1]:.0%} are {levels[1]}; $d = {d}$, $\\Delta = {noise}$, steps of {step}, batches of {batch}.""",
    alt="""Test error against time for three sizes of start and two widths. From a small start the curve
    falls in two steps, later for a smaller one, and the points of training lie along it.""",
)
report.check(
    "With small steps, online training follows the gradient flow on its plateaus.",
    on_plateaus,
    reduce="max",
    what="largest gap in test error",
    at_most=0.05,
    worst=0.1,
    fmt=".1%",
)
report.glue(drop_gap=np.max(elsewhere))
report.verdict(
    f"""The flow predicts the plateaus of online training within {np.max(on_plateaus):.1%}, the order in which
    modes switch on and a power law in time; on the drops between plateaus training lags, by up to
    {np.max(elsewhere):.0%} in test error."""
)

# %% [markdown]
# On the drops the gap reaches {glue}`drop_gap:.0%`: they are so steep that a short delay makes a large gap. We suspect
# two causes. A step of length $h$ multiplies a mode's weights by $1 + h a s$ where the flow has $e^{h a s}$. And at a
# finite $d$ the target's scores have heavier tails than the Gaussian that $\Phi$ assumes, so more labels are saturated
# and pull less. The first should shrink with the step, and what is left of the gap should shrink as $d$ grows.

# %%
options = {"init_scale": min(starts), "batch_size": batch}
ladders = {
    size: [descend(staircase(size), 5.6, h, 28, **options).iloc[0] for h in step_sizes]
    for size in step_ds
}

# %% tags=["hide-input"]
fig, axes = plotting.panels(2)
shades = plotting.ramp(step_sizes)
for h, run in zip(step_sizes, ladders[max(step_ds)], strict=True):
    axes[0].plot(*path(run).T.values, ".-", color=shades[h], linewidth=1, label=f"step {h:g}")
flow = flow_at(problem, np.linspace(0, 5.6, 80), min(starts))
plotting.theory(axes[0], flow, "time", "test_error", like="flow")
axes[0].set(title=f"(a) the first drop, $d$ = {max(step_ds)}", xlim=(1, None))
largest = np.array(
    [[gap_from_flow(staircase(size), run).max() for run in ladders[size]] for size in step_ds]
)
for size, gaps, marker in zip(step_ds, largest, "o^sDv", strict=False):
    axes[1].plot(step_sizes, 100 * gaps, f"{marker}-", label=f"$d$ = {size}")
axes[1].set(title="(b) largest gap from the flow", xlabel="step $h$", xlim=(0, None))
axes[1].set(ylabel="gap in test error (%)", ylim=(0, None))
plotting.legend(fig)
report.figure(
    "step_size",
    fig,
    caption=f"""Smaller steps bring training nearer to the flow (a), but do not close the gap at a fixed $d$ (b).
    The wide student of the last figure, from a start of {min(starts):g}, in single runs.""",
    alt="""Training curves that approach the predicted drop from the right as the step shrinks, and
    their largest gap, which falls with the step and is lower for a larger dimension.""",
)
bounds = {"at_most": 0.9, "worst": 1.1, "fmt": ".2f"}
report.check(
    "Smaller steps narrow the gap between online training and the flow.",
    largest[:, 1:] / largest[:, :-1],
    what="largest gap over that with steps twice as long",
    **bounds,
)
left = np.polyfit(step_sizes[-2:], largest[:, -2:].T, 1)[1]
report.check(
    "The gap from the flow that small steps leave shrinks as $d$ grows.",
    left[1:] / left[:-1],
    what="gap, extrapolated to a step of zero, over that at half the $d$",
    **bounds,
)
report.table(
    pd.DataFrame({"d": step_ds, "smallest step": largest[:, -1], "step of zero": left}),
    "The largest gap with the smallest step, and its straight extrapolation from the last two.",
    formats={"smallest step": ".0%", "step of zero": ".0%"},
)

# %% [markdown]
# So training nears the flow only with small steps *and* a large $d$, and some gap is left at our largest. Long steps also keep
# the noise of their batches, which lifts the plateau in (a).
#
# ## When a mode switches on
#
# While a mode is small, $y_i \approx 0$ in {eq}`training_time-modes`. Without weight decay, and
# while most columns are free, it then grows as $S_{ii} = v \exp(2 s_i \int a\, dt)$. It stops near
# $s_i$, so it gets halfway at a time $t_i$ with
#
# $$
# 2 s_i \int_0^{t_i} a\, dt \approx \log \frac{s_i}{v} .
# $$ (training_time-onset)
#
# Since $a$ changes only by a modest factor and $v$ is the square of the start,
#
# $$
# t_i \approx \frac{\log(1/\text{start})}{a\, s_i} .
# $$
#
# Time thus does what samples did in {doc}`emergence_scaling`: it lowers a bar, and modes are learned
# as they clear it. We take $s_i \propto 1/i$, and measure when each eigenvalue of a run reaches half
# of the value at which the flow ends.

# %%
steep = problem.replace(target=hd.PowerLaw(1, onset_d))
runs = descend(steep, 16, 0.025, 64, init_scale=onset_starts, batch_size=batch // 2)

# %% tags=["hide-input"]
times, modes = np.append(np.linspace(0, 16, 161), 1e4), np.arange(onset_modes)


def halfway(times, eigenvalues, ends):
    """When each mode first passes half of its end, or NaN if it never does."""
    logs = np.log(np.maximum.accumulate(eigenvalues[:, modes]) / ends[modes] * 2)
    return [np.interp(0, column, times, right=np.nan) for column in logs.T]


fig, axes = plotting.panels(2)
shades, found = plotting.ramp(onset_starts), []
for _, run in runs.iterrows():
    start = run["init_scale"]
    flow = flow_at(steep, times, start)
    sizes = np.stack(flow["eigenvalues"])
    onsets = pd.DataFrame(
        {
            "mode": modes + 1,
            "caveats": flow["caveats"].iloc[0],
            "rule": np.log(1 / start) / steep.target.values[modes],
            "flow": halfway(times, sizes, sizes[-1]),
            "run": halfway(run["history_time"], run["history_eigenvalues"], sizes[-1]),
        }
    )
    found.append(onsets)
    look = {"color": shades[start], "label": f"start $10^{{{np.log10(start):.0f}}}$"}
    plotting.theory(axes[1], onsets, "rule", "flow", **look)
    plotting.runs(axes[1], onsets, "rule", "run", **look)
    if start == onset_starts[1]:
        for mode in modes:
            look["label"] = f"_mode {mode + 1}"
            plotting.theory(axes[0], flow.assign(size=sizes[:, mode])[:-1], "time", "size", **look)
            measured = path(run).assign(size=run["history_eigenvalues"][:, mode])
            plotting.runs(axes[0], measured, "time", "size", markersize=2.5, **look)
axes[0].set(title=f"(a) the {onset_modes} strongest modes", ylabel="eigenvalue")
axes[1].set(title="(b) onsets", xlim=(0, None), ylim=(0, None))
axes[1].set(xlabel=r"$\log(1/\mathrm{start})/s_i$", ylabel="onset $t_i$")
plotting.legend(fig)
report.figure(
    "onsets",
    fig,
    caption=f"""(a) Modes switch on in order of strength, in the flow (lines) and in one run (points).
    (b) The onsets from all starts fall near one line. $\\gamma = 1$, $d = {onset_d}$.""",
    alt="""Eigenvalues that rise one after another, and their onset times, which grow nearly in
    proportion to the logarithm of the start over the strength.""",
)
onsets = pd.concat(found)
report.check(
    "The flow predicts when each mode switches on.",
    onsets.eval("abs(run / flow - 1)"),
    reduce="median",
    what="median gap in the onset",
    at_most=0.1,
    fmt=".1%",
)
constant = onsets["run"] / onsets["rule"]
report.check(
    "Mode $i$ switches on at about $\\log(1/\\text{start})/s_i$.",
    constant.max(skipna=False) / constant.min(skipna=False),
    what="largest over least ratio of the measured onset to that rule",
    at_most=2,
    fmt=".2f",
)
report.glue(
    first_a=flow["a"].iloc[0],
    last_a=flow["a"].iloc[-1],
    top_delay=onsets.query("mode == 1").eval("run / flow - 1").mean(skipna=False),
)

# %% [markdown]
# The rule is not exact: $a$ falls from {glue}`first_a:.2f` to {glue}`last_a:.2f` as the student's softmax sharpens,
# and $\log s_i$ was dropped. The flow's own weak point is the first mode, which comes {glue}`top_delay:.0%` later in
# training. That mode dominates the target, so its scores are far from Gaussian, and the flow carries a caveat
# that says so.
#
# ## A power law in time
#
# Turn {eq}`training_time-onset` around. At time $t$ the modes that have been learned are those above
# $s_* = \Lambda/(2 a t)$, where $\Lambda = \log(s_*/v)$ hardly changes. If $s_i \propto i^{-\gamma}$ they
# number $i_* \propto t^{1/\gamma}$. The excess error is proportional to the squared strength of the rest,
#
# $$
# \sum_{i > i_*} s_i^2 \;\propto\; i_*^{\,1 - 2\gamma} \;\propto\; t^{-(2 - 1/\gamma)} .
# $$ (training_time-exponent)
#
# The flow costs hardly more at a large $d$, so we can measure this far beyond the reach of training.
# We fit from the onset of mode 10 to that of mode 1,000, as the rule gives them.


# %%
def late_flow(gamma, start=1e-8):
    clean = problem.replace(target=hd.PowerLaw(gamma, large_d), noise=0)
    first = np.log(1 / start) / clean.target.values[0]
    mode = np.logspace(-0.5, 3.5, 49)  # the one that is due, if a = 1
    flow = flow_at(clean, first * mode**gamma, start)
    return flow.assign(gamma=gamma, mode=mode.round(6), scaled=mode**gamma)


flows = pd.concat(late_flow(gamma) for gamma in gammas)

# %% tags=["hide-input"]
fig, ax = plotting.panels()
plotting.theory(ax, flows, "scaled", "excess_error", by="gamma", ignore="dominant_mode")
fits = []
for gamma, window in flows.query("10 <= mode <= 1000").groupby("gamma"):
    fit, derived = fit_slope(window["scaled"], window["excess_error"]), 1 / gamma - 2
    x = window["scaled"] / window["scaled"].min()
    guide = 1.7 * window["excess_error"].max() * x**derived
    ax.plot(window["scaled"], guide, "k:", label="derived slope")
    fits.append((gamma, np.log10(x.max()), derived, fit.exponent, fit.drift))
ax.set(xscale="log", yscale="log", xlabel=r"time, $t\, s_1/\log(1/\mathrm{start})$")
plotting.legend(ax, loc="lower left")
report.figure(
    "power_law",
    fig,
    caption=f"""The first steps of the staircase merge into a power law. Each dotted line has the
    derived slope, and spans the window of the fit. The flow at $d$ = {large_d:,}, without noise. A
    dominant mode makes the constants approximate.""",
    alt="Three error curves on logarithmic axes that become straight lines, parallel to their guides.",
)
fits = pd.DataFrame(fits, columns=["gamma", "decades", "derived", "measured", "drift"])
report.table(fits, "The exponent of the excess error in time.", formats=".3g")
report.check(
    "For a power-law target the flow's error falls as $t^{-(2 - 1/\\gamma)}$.",
    fits.eval("abs(measured / derived - 1)"),
    what="gap in the exponent",
    at_most=0.1,
    worst=0.2,
    fmt=".1%",
)

# %% [markdown]
# The small gaps come from two things that the derivation holds fixed. $\Lambda$ shrinks as $s_*$ falls, which
# multiplies the exponent by about $1 + 1/\Lambda$. And $a$ keeps falling while much of the target is unlearned,
# which flattens the curve for small $\gamma$. The drift is half the change in slope across the window.
#
# ## Where it stops holding: finite data
#
# Now descend on one fixed set of $\alpha d^2$ samples, with no weight decay to speak of. At the start
# its gradient points along $S_0 + \delta Z$ in place of $S_0$, with a blur $\delta \propto 1/\sqrt\alpha$.
# The strong modes hardly notice. But the noise has modes of its own, of strength up to $2\delta$, and by
# {eq}`training_time-onset` they switch on in their turn, later if there are more data. Then the run
# should leave the flow, and its error rise.
#
# So time is a threshold on the eigenvalues of a blurred target, as weight decay is. Is stopping early as
# good? We give both their best: the time with the least test error, and the weight decay that the theory
# recommends, on the same data. These runs take long steps and lag behind the flow, so we compare at equal
# overlap and not at equal time: a run has *left* once its error is 5% above the flow's at the same $m$.

# %%
finite = hd.Problem(hd.MarchenkoPastur(0.5), 1, weight_decay=1e-9, noise=noise)
tuned = [hd.best_weight_decay(finite.replace(alpha=a), store=store) for a in alphas]
decayed = hd.sweep([best.problem for best in tuned], finite_d, seeds, store=store)

small, large = 0.03, 1.0
grid = {"d": finite_d, "seeds": seeds, "alpha": alphas, "init_scale": [small, large]}
with warnings.catch_warnings():  # these runs are meant to stop before they converge
    warnings.filterwarnings("ignore", ".*did not converge")
    runs = descend(finite, finite_duration, 0.1, 50, "gd", **grid)

# %% tags=["hide-input"]
fig, axes = plotting.panels(2, sharey=True)
shades, rows = plotting.ramp(alphas), []
bests = decayed.groupby("alpha")["test_error"].mean(skipna=False)
for ax, letter, start in zip(axes, "ab", (small, large), strict=True):
    flow = flow_at(finite, [0, *np.geomspace(0.02, finite_duration, 100)], start, finite_d)
    plotting.theory(ax, flow.query("time > 0.5"), "time", "test_error", like="flow")
    for alpha, group in runs.query("init_scale == @start").groupby("alpha"):
        time, error, m = (
            group[["history_time", "history_test_error", "history_m"]].to_numpy().mean(0)
        )
        ax.plot(time[1:], error[1:], color=shades[alpha], label=rf"$\alpha$ = {alpha:g}")
        name = f"_best weight decay, alpha = {alpha:g}"
        plotting.threshold(ax, bests[alpha], name, horizontal=True, color=shades[alpha])
        off = np.argmax(error > 1.05 * np.interp(m, flow["m"], flow["test_error"]))
        rows.append(
            (start, alpha, time[off], m[off], time[error.argmin()], error.min() / bests[alpha])
        )
    ax.set(xscale="log", title=f"({letter}) start {start:g}")
plotting.legend(fig)
report.figure(
    "finite_data",
    fig,
    caption=f"""Gradient descent on a fixed training set (colours) leaves the flow. Dotted lines are the
    errors of training to the end with the best weight decay. $\\kappa_0 = 0.5$, $\\Delta = {noise}$,
    $d = {finite_d}$, means of {seeds} seeds.""",
    alt="""Test error against time for three amounts of data and two starts. The curves peel off the
    flow, and level off or turn up above the level of the best weight decay.""",
)
ends = pd.DataFrame(rows, columns=["start", "alpha", "has left by t", "at m", "best t", "ratio"])
report.table(
    ends,
    f"""The first record at which a run has left the flow; records are {time[1]:.1f} apart. The ratio is the error at
    the best time over that at the best weight decay.""",
    formats=".3g",
)
from_small = ends.query("start == @small")
report.check(
    "With more data, full-batch descent from a small start follows the flow further.",
    np.diff(from_small["at m"]),
    reduce="min",
    what="least gain, from one $\\alpha$ to the next, in the overlap at which it leaves",
    at_least=0.01,
    fmt=".2f",
)
for name, start, expect in [("small", small, "in part"), ("large", large, "fails")]:
    report.check(
        f"From a {name} start, stopping early is as good as the best weight decay.",
        ends["ratio"][ends["start"] == start],
        what="error at the best time over that at the best weight decay",
        at_most=1.05,
        worst=1.25,
        fmt=".2f",
        expect=expect,
        scope="limit",
    )
report.glue(scarce=from_small["ratio"].iloc[0] - 1, plentiful=from_small["ratio"].iloc[-1] - 1)

# %% [markdown]
# From a small start, more data keep a run on the flow until it has learned more. It goes on improving after it
# has left, and turns up only later.
#
# From that start, stopping early costs {glue}`plentiful:.0%` more error than weight decay with the most data, and
# {glue}`scarce:.0%` with the least. Both hold back the weak directions, but not alike. At rest weight decay has set
# them to zero, and has taken the same $\varepsilon$ off every strong one. A stopped run is caught with the middle ones
# half grown, signal and noise alike. The start matters too. A small one is what makes time a sharp threshold. A large
# one puts noise into every direction from the outset, and with few samples descent has not taken it out by the end of
# these runs.
#
# ## Exercises
#
# **1.** Solve {eq}`training_time-flow` for a very wide student with constant $a$ and $b$, and $\rho = 0$.
#
# :::{admonition} Solution
# :class: dropdown
# As $p \to \infty$ the columns never run out, so $\chi = v$ and $S$ is diagonal. With
# $E_i^2 = e^{2 a s_i t}$ and $D_i = b\,(E_i^2 - 1)/(a s_i)$, each mode is a logistic curve,
#
# $$
# S_{ii} = \frac{v E_i^2}{1 + v D_i},
# $$
#
# which ends at $a s_i/b$. The linear loss has constant slopes, so there this is exact.
# :::
#
# **2.** Where does the flow end if $\rho > 0$? Compare with {doc}`erm_asymptotics`.
#
# :::{admonition} Solution
# :class: dropdown
# At rest each mode has $S_{ii} = 0$ or $b S_{ii} = a s_i - \rho$. That is
# $\eta \operatorname{ReLU}(S_0 - \varepsilon \mathbb 1)$ with $\eta = a/b$ and $\varepsilon = \rho/a$: the
# learned map with no blur. The cell below compares it with `solve` at a huge $\alpha$ and the same
# $\tilde\lambda/\alpha$.
# :::

# %% tags=["hide-cell"]
plenty = problem.replace(alpha=1e6, weight_decay=1e5)
end = hd.gradient_flow(plenty, [1e4], store=store).iloc[0]
solution = hd.solve(plenty, modes=0, store=store)
print(f"test error: flow {end.test_error:.4f}, solve {solution.test_error:.4f}")

# %% [markdown]
# **3.** A student has $p$ columns and the target $s_i \propto i^{-\gamma}$. When does the power law end?
#
# :::{admonition} Solution
# :class: dropdown
# Each learned mode takes one column, so $\chi$ collapses when $i_*$ reaches $p$, at
# $t \propto p^{\gamma}$. The excess error then stays at $\sum_{i > p} s_i^2 \propto p^{1 - 2\gamma}$.
# Time beyond that is wasted, as is width beyond $t^{1/\gamma}$.
# :::
