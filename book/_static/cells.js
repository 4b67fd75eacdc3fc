// Runs the cells that a chapter tags `run-in-page`. Those of one section share their names, which begin as
// the chapter's parameters, and a cell first runs those above it that have not run as they now stand.
document.addEventListener("DOMContentLoaded", () => {
  const elements = [...document.querySelectorAll("article .cell.tag_run-in-page")];
  if (!elements.length) return;
  const obstacle = Python.obstacle();
  const parameters = Cell.codeIn(document.querySelector("article .cell.tag_parameters"));
  // By its id, each section has its `cells`; the code of those that `ran` in the present Python, from the
  // first on; and the code behind the output that is `shown` under each.
  const sections = new Map();
  let running; // the cell that the reader asked for
  let waiting; // the one asked for since; a newer one takes its place

  const idOf = (element) => element.closest("section").id;
  const sectionOf = (cell) => sections.get(idOf(cell.element));

  // The build puts each panel of a cell after it.
  function panelsAfter(element) {
    const panels = [];
    for (let next = element.nextElementSibling; next?.matches("script.cell-panel"); next = next.nextElementSibling) {
      panels.push(JSON.parse(next.textContent));
    }
    return panels;
  }

  function call(section, code, fresh, onNews) {
    return Python.call("run", { code, section: section.id, fresh }, onNews);
  }

  async function runOne(section, index) {
    const cell = section.cells[index];
    const code = cell.code;
    cell.say("Running…");
    cell.clear();
    section.ran.length = index;
    const result = await call(section, code, false, (piece) => cell.show(piece));
    cell.show(result);
    cell.say(result.interrupted ?? (result.error ? "It ended with an error." : "Done."));
    if (!result.interrupted && !result.error) section.ran[index] = code;
    if (code !== section.shown[index]) outdateBelow(section, index);
    section.shown[index] = code;
    return result;
  }

  function outdateBelow(section, index) {
    for (const cell of section.cells.slice(index + 1)) {
      cell.setStale(true);
      if (cell !== running && cell !== waiting) cell.say("A cell above has changed. Run this one again.");
    }
  }

  // Returns what to say beside `cell`.
  async function runDownTo(cell) {
    const section = sectionOf(cell);
    if (!Python.isReady()) cell.say(`Starting Python (${Python.download()} the first time)…`);
    let result = await Python.start();
    if (!result.interrupted && !section.ran.length) result = await call(section, parameters, true, () => {});
    if (result.interrupted) return result.interrupted;

    const last = section.cells.indexOf(cell);
    const first = section.cells.findIndex((each, i) => i === last || each.code !== section.ran[i]);
    for (let i = first; i <= last; i++) {
      if (i < last) cell.say("Running the cells above…");
      result = await runOne(section, i);
      if (result.interrupted) return result.interrupted;
      if (result.error) return i < last ? "A cell above ended with an error." : "It ended with an error.";
    }
    return "Done.";
  }

  async function run(cell) {
    if (running) {
      if (waiting && waiting !== running) settle(waiting, "");
      waiting = cell;
      cell.setBusy(true);
      cell.say("Waiting for the run before it. Stop ends that.");
      return;
    }
    running = cell;
    cell.setBusy(true);
    if (!Python.isReady()) for (const section of sections.values()) section.ran = []; // it forgot them
    settle(cell, await runDownTo(cell));
    const next = waiting;
    running = waiting = undefined;
    if (next) run(next);
  }

  function settle(cell, words) {
    cell.setBusy(false);
    cell.say(words);
  }

  function stop() {
    if (!running) return;
    if (waiting) settle(waiting, "Stopped.");
    waiting = undefined;
    Python.stop();
  }

  function reset(cell) {
    const section = sectionOf(cell);
    const index = section.cells.indexOf(cell);
    if (running && sectionOf(running) === section) stop();
    if (cell === waiting) waiting = undefined;
    // After the run that was stopped has said so.
    setTimeout(() => {
      cell.reset();
      settle(cell, "Reset.");
      section.ran = [];
      if (cell.code !== section.shown[index]) outdateBelow(section, index);
      section.shown[index] = cell.code;
    });
  }

  for (const element of elements) {
    const id = idOf(element);
    if (!sections.has(id)) sections.set(id, { id, cells: [], ran: [], shown: [] });
    const section = sections.get(id);
    const cell = new Cell(element, panelsAfter(element), obstacle ? undefined : { run, stop, reset });
    if (!section.cells.length) cell.say(obstacle || `It runs in this page. The first run downloads ${Python.download()}.`);
    else if (!obstacle) cell.say(`It first runs the cells above, and downloads ${Python.download()} if none has run.`);
    section.cells.push(cell);
    section.shown.push(Cell.codeIn(element));
  }
});
