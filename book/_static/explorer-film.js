// Shows the steps of a run no faster than an eye can follow. Python may take a hundred in a second.
class ExplorerFilm {
  static FRAME = 60; // milliseconds
  static MOST_BEHIND = 50; // frames; beyond that it skips some

  #run;
  #shown = 0; // how many of its steps
  #timer;
  #onFrame;

  constructor(onFrame) {
    this.#onFrame = onFrame;
  }

  // Go on with this run, which is the latest. It may be undefined.
  follow(run) {
    if (run === this.#run) return;
    clearInterval(this.#timer);
    this.#run = run;
    this.#shown = run?.end ? Infinity : 0;
    if (run && !run.end) this.#timer = setInterval(() => this.#advance(), ExplorerFilm.FRAME);
  }

  hasEnded(run) {
    return Boolean(run.end) && (run !== this.#run || this.#shown > run.steps.length);
  }

  // The step to show of a run: its end, one on the way, or none yet.
  stepOf(run) {
    return this.hasEnded(run) ? run.end : run.steps[this.#shown - 1];
  }

  #advance() {
    const { steps, end } = this.#run;
    const behind = steps.length + (end ? 1 : 0) - this.#shown;
    if (!behind) return;
    const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.#shown += still ? behind : Math.ceil(behind / ExplorerFilm.MOST_BEHIND);
    if (this.hasEnded(this.#run)) clearInterval(this.#timer);
    this.#onFrame();
  }
}
