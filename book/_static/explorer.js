// The explorer: stored points at once, and a laboratory once the reader starts Python. Its parts are
//   explorer-setting.js     what was chosen, and the address     explorer-plots.js   the two panels
//   explorer-controls.js    the sliders, boxes and menus         explorer-film.js    a run, step by step
//   explorer-laboratory.js  solutions, runs and Python's jobs    explorer-code.js    the code to copy
document.addEventListener("DOMContentLoaded", () => {
  const source = document.querySelector("script.explorer-data");
  if (!source) return;
  const { make, say, addButton, addStatus, setIdle } = LiveParts;
  const data = JSON.parse(source.textContent);
  const mostD = data.controls.find(({ name }) => name === "d").range[1];
  const obstacle = Python.obstacle();
  const laboratory = new ExplorerLaboratory(data, draw);
  const film = new ExplorerFilm(draw);
  let texts, unused; // as ExplorerSetting.fromAddress gives them
  let chosen; // as ExplorerSetting.read gives it

  const root = Object.assign(document.createElement("div"), { id: "explorer-panel" });
  source.before(root);
  const toolbar = make(root, "div", { className: "toolbar" });
  const main = Object.assign(addButton(toolbar, "", startOrTrain), { id: "explorer-main", hidden: Boolean(obstacle) });
  const stop = Object.assign(addButton(toolbar, "Stop", () => laboratory.stop()), { id: "explorer-stop" });
  const status = addStatus(toolbar, { id: "explorer-status", className: "status" });
  const plots = make(root, "div", { className: "plots" });
  const spectrum = LiveParts.addPanel(plots, { title: "(a) the trained spectrum", key: {} });
  const curve = LiveParts.addPanel(plots, { title: "(b) the learning curve", key: {} });
  const desk = make(root, "div"); // the numbers stay in sight as long as any of this is
  const showControls = ExplorerControls.add(desk, data.controls, (name, text) => {
    texts[name] = text;
    choose();
  });
  const reading = addStatus(desk, { id: "explorer-reading", className: "reading" });
  const caveats = addStatus(root, { id: "explorer-caveats", className: "caveats" });
  const showCode = ExplorerCode.add(root);

  function choose() {
    chosen = ExplorerSetting.read(data.controls, texts);
    laboratory.choose(chosen.setting);
  }

  const canTrain = () => Boolean(chosen.setting) && chosen.d <= mostD && laboratory.job !== "training";

  function startOrTrain() {
    if (!laboratory.open) laboratory.start();
    else if (canTrain()) laboratory.train(chosen.d);
  }

  function runInWords(run) {
    const step = film.stepOf(run);
    if (!film.hasEnded(run)) return step ? `Training at d = ${run.d}: step ${step.step}…` : "Drawing the samples…";
    if (step.error) return `Training failed: ${step.error}`;
    const error = Number(step.test_error.toPrecision(4));
    const found = `Seed ${run.seed}, d = ${run.d}, n = ${step.n}: test error ${error} after ${step.step} steps.`;
    return step.converged ? found : `${found} It did not converge (${step.status}), so its point is hollow.`;
  }

  function statusInWords(run) {
    const { job, open, interrupted } = laboratory;
    if (obstacle) return obstacle;
    if (interrupted) return open ? `${interrupted} Move a control or train a head to go on.` : interrupted;
    if (job && !Python.isReady()) return "Starting Python…";
    if (!open) return "Then you can choose any values, and train a head.";
    if (laboratory.runIsWaiting) return "Training starts when this solve ends…";
    if (run) return runInWords(run);
    if (job === "training") return "Still training at an earlier setting…";
    if (job) return job === "curve" ? "Solving the rest of the curve…" : "Solving…";
    if (chosen.d > mostD) return `The page trains up to d = ${mostD}, and this target has d = ${chosen.d}.`;
    return "Python is ready.";
  }

  function readingInWords(row) {
    if (!chosen.setting) return "Nothing is solved while a value above cannot be used.";
    if (row) return row.error ? `No solution: ${row.error}` : LiveParts.reading(row, data.reading);
    if (!laboratory.open) return "This setting is not among the stored points. Solving it needs Python.";
    return laboratory.interrupted ? "This setting has not been solved." : "Solving…";
  }

  function drawPanels(drawn, run) {
    const row = laboratory.rowAt(drawn);
    const eigenvalues = run && film.stepOf(run)?.eigenvalues;
    ExplorerPlots.drawSpectrum(spectrum, drawn, row?.error ? undefined : row, eigenvalues);
    const ended = laboratory.runs.filter((each) => film.hasEnded(each) && !each.end.error);
    ExplorerPlots.drawCurve(curve, data, laboratory, drawn, ended);
  }

  function draw() {
    const { setting, d, faults } = chosen;
    const row = setting && laboratory.rowAt(setting);
    film.follow(laboratory.runs.at(-1));
    const run = setting && laboratory.runsAt(setting).findLast((each) => each.d === d);

    // While Python works on a setting, the panels show the last one faintly.
    const awaited = setting && !row && laboratory.open && !laboratory.interrupted;
    const drawn = awaited ? (laboratory.latest ?? setting) : setting;
    root.className = `live explorer student-${drawn ? ExplorerPlots.kindOf(drawn) : 0}`;
    if (drawn) drawPanels(drawn, run);
    plots.classList.toggle("waiting", Boolean(awaited));
    plots.classList.toggle("empty", !drawn);
    plots.setAttribute("aria-busy", Boolean(awaited));

    showControls({ texts, faults, continuous: laboratory.open });
    showCode(setting, d, run?.seed ?? 0);
    if (!obstacle) say(main, laboratory.open ? "Train a head" : `Start Python (downloads ${Python.download()})`);
    setIdle(main, laboratory.open ? !canTrain() : Boolean(laboratory.job));
    stop.hidden = !laboratory.open && !laboratory.job;
    setIdle(stop, !laboratory.job);
    say(status, statusInWords(run));
    say(reading, readingInWords(row));
    reading.classList.toggle("fault", Boolean(row?.error));
    const ignored = unused.length ? `The address also gives ${unused.join(", ")}, which has no effect here.` : "";
    say(caveats, `${row?.caveats ?? ""} ${ignored}`.trim());
  }

  function followAddress() {
    ({ texts, unused } = ExplorerSetting.fromAddress(data, texts));
    choose();
  }

  function keepInAddress() {
    ExplorerSetting.toAddress(data.controls, texts);
    unused = [];
    draw();
  }

  // A link that only sets the controls loads no page, which would end Python.
  function followLink(event) {
    const link = event.target.closest("article a[href^='?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    followAddress();
    root.scrollIntoView();
  }

  root.addEventListener("change", keepInAddress);
  root.querySelector("textarea").addEventListener("input", keepInAddress);
  document.addEventListener("click", followLink);
  window.addEventListener("popstate", followAddress); // Back within the page loads nothing
  followAddress();
});
