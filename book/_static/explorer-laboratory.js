// What the explorer knows, and the work that it gives Python: one job at a time, chosen when the last one ends.
// So nothing queues, and a setting that the reader has already left is never solved.
class ExplorerLaboratory {
  static REST = 400; // milliseconds without a move, before the rest of the curve is solved
  static PATIENCE = 5000; // for a solve that is in the reader's way: about what it takes to start Python again

  open = false; // whether Python has been started
  job = null; // what it is doing: "starting", "solving", "training" or "curve"
  interrupted = ""; // why it is doing nothing, until the reader asks again
  runs = []; // each has its `steps` so far, and at last its `end`
  latest; // the last setting that the reader chose and that has a row
  #rows = new Map(); // a solution, or {error}, by the key of its setting
  #alphas;
  #onChange;
  #setting;
  #wantedRun;
  #resting = true;
  #restTimer;

  constructor({ cases, grid, rows }, onChange) {
    let settings = cases;
    for (const [name, values] of Object.entries(grid)) {
      settings = settings.flatMap((setting) => values.map((value) => ({ ...setting, [name]: value })));
    }
    const unsolved = { error: "The equations were not solved at this point." };
    settings.forEach((setting, i) => this.#rows.set(ExplorerLaboratory.key(setting), rows[i] ?? unsolved));
    this.#alphas = grid.alpha;
    this.#onChange = onChange;
  }

  static key(setting) {
    return JSON.stringify(setting, Object.keys(setting).sort());
  }

  rowAt(setting) {
    return this.#rows.get(ExplorerLaboratory.key(setting));
  }

  runsAt(setting) {
    const key = ExplorerLaboratory.key(setting);
    return this.runs.filter((run) => run.key === key);
  }

  async start() {
    if (this.job) return;
    this.interrupted = "";
    await this.#do("starting", () => Python.start());
    this.open = !this.interrupted;
    this.#work();
  }

  // `setting` is undefined while a control has a fault.
  choose(setting) {
    this.#setting = setting;
    if (setting && this.rowAt(setting)) this.latest = setting;
    this.#wantedRun = undefined;
    if (this.open) this.interrupted = "";
    this.#resting = false;
    clearTimeout(this.#restTimer);
    this.#restTimer = setTimeout(() => {
      this.#resting = true;
      this.#work();
    }, ExplorerLaboratory.REST);
    this.#work();
  }

  // Each further run at one setting and one d has the next seed.
  train(d) {
    const seed = this.runsAt(this.#setting).filter((run) => run.d === d).length;
    const key = ExplorerLaboratory.key(this.#setting);
    this.#wantedRun = { setting: this.#setting, key, d, seed, steps: [] };
    this.interrupted = "";
    this.#work();
  }

  get runIsWaiting() {
    return Boolean(this.#wantedRun);
  }

  stop() {
    this.#wantedRun = undefined;
    if (this.job) Python.stop();
  }

  #work() {
    if (this.open && !this.job && !this.interrupted && this.#setting) this.#next()?.then(() => this.#work());
    this.#onChange();
  }

  // Begins the most urgent job, if there is one.
  #next() {
    const setting = this.#setting;
    if (!this.rowAt(setting)) return this.#solve("solving", setting);
    if (this.#wantedRun) return this.#train(this.#wantedRun);
    if (!this.#resting) return undefined;
    const distance = (alpha) => Math.abs(Math.log(alpha / setting.alpha));
    const missing = this.#alphas.filter((alpha) => !this.rowAt({ ...setting, alpha }));
    const [nearest] = missing.sort((a, b) => distance(a) - distance(b));
    return nearest === undefined ? undefined : this.#solve("curve", { ...setting, alpha: nearest });
  }

  async #solve(job, setting) {
    let givenUp = false;
    let wasReady = Python.isReady(); // the time that Python takes to start does not count
    const watch = setInterval(() => {
      givenUp = wasReady && this.#isInTheWay(setting);
      wasReady = Python.isReady();
      if (givenUp) Python.stop();
    }, ExplorerLaboratory.PATIENCE);
    const row = await this.#do(job, () => Python.call("solve", { setting }));
    clearInterval(watch);
    if (givenUp) this.interrupted = "";
    if (row.interrupted) return;
    this.#rows.set(ExplorerLaboratory.key(setting), row);
    if (job === "solving") this.latest = setting;
  }

  // Whether the reader is waiting for something else. A hard setting can take a minute.
  #isInTheWay(solving) {
    const chosen = this.#setting;
    if (!chosen || ExplorerLaboratory.key(chosen) === ExplorerLaboratory.key(solving)) return false;
    return !this.rowAt(chosen) || this.runIsWaiting;
  }

  async #train(run) {
    this.#wantedRun = undefined;
    this.runs.push(run);
    const { setting, d, seed } = run;
    const onStep = (step) => run.steps.push(step);
    const end = await this.#do("training", () => Python.call("train", { setting, d, seed }, onStep));
    if (end.interrupted) this.runs.pop();
    else run.end = end;
  }

  async #do(job, ask) {
    this.job = job;
    const asked = ask();
    this.#onChange();
    const result = await asked;
    this.job = null;
    this.interrupted = result.interrupted ?? "";
    return result;
  }
}
