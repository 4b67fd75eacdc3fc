// The page's end of the worker that holds Python. Nothing is fetched before the first `start` or `call`.
// The build writes PYTHON_RUNTIME, which is null if it could not get one.
const Python = (() => {
  const FOLDER = new URL("../python/", document.currentScript.src);
  let worker;
  let started; // a promise of how starting ended
  let ready = false;
  let awaited = []; // the worker answers in order: first that it is ready, and then each call

  // Why Python cannot run here, in a sentence, or "" if it can.
  function obstacle() {
    if (!PYTHON_RUNTIME) return "This copy of the book cannot run Python: its build needed npm and a network.";
    if (location.protocol === "file:") {
      return "To run Python here, serve the site's folder with “python3 -m http.server”, and open localhost:8000.";
    }
    if (!window.WebAssembly || !window.Worker) {
      return "To run Python here, open the site in a browser with WebAssembly, from a server such as “python3 -m http.server”.";
    }
    return "";
  }

  // A promise of {} once Python is ready. Like that of `call`, it may be of {interrupted: why}.
  function start() {
    if (worker) return started;
    worker = new Worker(new URL(PYTHON_RUNTIME.worker, FOLDER), { type: "module" });
    worker.onmessage = ({ data }) => hear(data);
    worker.onerror = (event) => {
      event.preventDefault();
      hear({ broken: event.message ?? "its worker could not be loaded" });
    };
    started = ask(PYTHON_RUNTIME);
    return started;
  }

  // A promise of the result, which may be {error: words}. `onNews` gets what comes on the way.
  function call(name, given, onNews) {
    start();
    return ask({ name, given }, onNews);
  }

  function ask(message, onNews) {
    worker.postMessage(message);
    return new Promise((resolve) => awaited.push({ resolve, onNews }));
  }

  function hear(message) {
    if ("broken" in message) {
      end(`Python ${ready ? "broke down" : "did not start"}: ${message.broken}.`);
    } else if (message.ready) {
      ready = true;
      awaited.shift().resolve({});
    } else if (message.news) {
      awaited[0].onNews(JSON.parse(message.news));
    } else {
      awaited.shift().resolve(JSON.parse(message.result));
    }
  }

  // To interrupt Python and keep it would take shared memory, which a static host does not allow.
  // So the worker ends, with all that it knew, and the next call starts another.
  function end(why) {
    if (!worker) return;
    worker.onmessage = worker.onerror = null;
    worker.terminate();
    for (const { resolve } of awaited) resolve({ interrupted: why });
    worker = undefined;
    ready = false;
    awaited = [];
  }

  return {
    obstacle,
    start,
    call,
    stop: () => end("Stopped."),
    isReady: () => ready,
    download: () => `${PYTHON_RUNTIME.megabytes}\u00a0MB`,
  };
})();
