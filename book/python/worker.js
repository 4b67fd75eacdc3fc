// Holds Python, away from the page's own thread. _static/python.js is the other end.
// The first message describes the runtime. Each later one is a call for hdattention/live/page.py.

// Loading these now makes "ready" mean ready, and the first answer as quick as the next.
const IMPORTS = `
import sys
sys.dont_write_bytecode = True
from hdattention import simulate, solve
from hdattention.live.page import answer
answer`;

async function fetched(name, method = "GET") {
  const response = await fetch(name, { method });
  if (!response.ok) throw new Error(`the server has no ${name} (${response.status})`);
  return response;
}

// Pyodide would wait for ever for a file that is missing, or that comes as another type.
async function checkServer(folder) {
  const names = ["pyodide.asm.wasm", "python_stdlib.zip"];
  const [wasm] = await Promise.all(names.map((name) => fetched(folder + name, "HEAD")));
  if (wasm.headers.get("Content-Type") !== "application/wasm") {
    throw new Error("the server does not send .wasm files as application/wasm");
  }
}

async function loadPython(folder) {
  await checkServer(folder);
  const indexURL = new URL(folder, location.href).href;
  const { loadPyodide } = await import(`${indexURL}pyodide.mjs`);
  return loadPyodide({ indexURL });
}

async function start(runtime) {
  const downloads = runtime.archives.map(async (name) => (await fetched(name)).arrayBuffer());
  const [python, ...archives] = await Promise.all([loadPython(runtime.pyodide), ...downloads]);
  const extractDir = python.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) python.unpackArchive(archive, "zip", { extractDir });
  return python.runPython(IMPORTS);
}

let started;
onmessage = async ({ data }) => {
  try {
    if (!started) {
      started = start(data);
      await started;
      postMessage({ ready: true });
      return;
    }
    const answer = await started;
    const result = answer(data.name, JSON.stringify(data.given), (news) => postMessage({ news }));
    postMessage({ result });
  } catch (error) {
    postMessage({ broken: String(error.message).trim().split("\n").at(-1) });
  }
};
