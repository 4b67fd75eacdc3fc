// What the reader has chosen in the explorer, as `texts`: one for each control, as typed or as in the address.
// A text that cannot be used stays as it is, and gets a fault. hdattention_book/explorer.py describes the controls.
const ExplorerSetting = (() => {
  const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
  const MOST_EIGENVALUES = 1000; // the page sums over them at each move
  const SCALES = [1e-6, 1e6]; // of the largest eigenvalue: beyond them a softmax is constant or hard
  const LIST = "eigenvalues"; // it follows the # of an address, since a server refuses a long query

  class Fault extends Error {}
  const quoted = (text) => `“${text.length > 24 ? `${text.slice(0, 24)}…` : text}”`;
  const asNumber = (text) => {
    const plain = text.trim().replaceAll("−", "-");
    return NUMBER.test(plain) ? Number(plain) : NaN;
  };

  function applies({ name, only = {} }, texts) {
    if (name === "d") return texts.target !== "own"; // a list has its own length
    return Object.entries(only).every(([other, choice]) => texts[other] === choice);
  }

  function readChoice({ choices }, text) {
    if (!Object.hasOwn(choices, text)) throw new Fault(`${quoted(text)} is not one of the choices.`);
    return text;
  }

  function readNumber({ range: [low, high], whole }, text) {
    const value = asNumber(text);
    if (low <= value && value <= high && (!whole || Number.isInteger(value))) return value;
    throw new Fault(`${quoted(text)} is not a ${whole ? "whole " : ""}number from ${low} to ${high}.`);
  }

  // One row or one column, or a list as Python or NumPy prints it. What has two readings is refused.
  function readList(text) {
    const inBrackets = text.trim().match(/^(?:(?:np\.)?array\(|tensor\()?\[(.*)\]\)?$/s);
    const listed = (inBrackets?.[1] ?? text).trim();
    if (!listed) throw new Fault("Paste the target's eigenvalues, with its zeros.");
    if (/\d,\d/.test(listed) && /\d[\s;]+\d/.test(listed)) {
      throw new Fault("A comma here could be a decimal mark. Write 0.5, and give one row or one column.");
    }
    const lines = listed.split(/\s*[\r\n]\s*/).map((line) => line.replace(/[,;]$/, "").split(/\s*[,;]\s*|\s+/));
    if (!inBrackets && lines.length > 1 && lines.some((words) => words.length > 1)) {
      throw new Fault("This has several rows and columns. Give one row or one column.");
    }
    const values = lines.flat().map((word, i) => {
      const value = asNumber(word);
      if (!Number.isFinite(value)) throw new Fault(`Eigenvalue ${i + 1}, ${quoted(word)}, is not a number.`);
      return value;
    });
    if (values.length < 2 || values.length > MOST_EIGENVALUES) {
      throw new Fault(`The page takes 2 to ${MOST_EIGENVALUES} eigenvalues, not ${values.length}.`);
    }
    const largest = Math.max(...values.map(Math.abs));
    if (largest < SCALES[0] || largest > SCALES[1]) {
      throw new Fault(`The largest eigenvalue must be from 1e-6 to 1e6, not ${largest}.`);
    }
    return values;
  }

  function readOne(control, text) {
    if (control.choices) return readChoice(control, text);
    return control.list ? readList(text) : readNumber(control, text);
  }

  // The `faults`, by control. If there are none, also the `setting` that the theory needs and the `d` of a run.
  function read(controls, texts) {
    const [values, faults] = [{}, {}];
    for (const control of controls.filter((each) => applies(each, texts))) {
      try {
        values[control.name] = readOne(control, texts[control.name]);
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        faults[control.name] = error.message;
      }
    }
    if (Object.keys(faults).length) return { faults };
    const { d, ...withoutD } = values;
    const setting = values.target === "power_law" ? values : withoutD; // only that theory depends on d
    return { faults, setting, d: d ?? values.eigenvalues.length };
  }

  // The `texts` that the address asks for, and the names in it that are `unused`.
  // A link to a heading drops the list from the address, so the `earlier` list stays.
  function fromAddress({ controls, presets }, earlier = {}) {
    const asked = new URLSearchParams(location.search);
    const list = new URLSearchParams(location.hash.slice(1)).get(LIST);
    if (list !== null) asked.set(LIST, list);

    const texts = Object.fromEntries(controls.map(({ name, start }) => [name, String(start)]));
    texts[LIST] = earlier[LIST] ?? "";
    const isPreset = ([name, text]) => Object.hasOwn(presets, name) && Object.hasOwn(presets[name], text);
    const implied = [...asked].filter(isPreset).flatMap(([name, text]) => Object.entries(presets[name][text]));
    for (const [name, value] of [...implied, ...[...asked].filter((pair) => !isPreset(pair))]) {
      if (Object.hasOwn(texts, name)) texts[name] = String(value);
    }
    const used = controls.filter((control) => applies(control, texts)).map(({ name }) => name);
    const unused = [...new Set(asked.keys())].filter((name) => !used.includes(name));
    return { texts, unused: unused.map(quoted) };
  }

  function toAddress(controls, texts) {
    const kept = controls.filter((control) => applies(control, texts));
    const query = new URLSearchParams(kept.map(({ name }) => [name, texts[name]]));
    let hash = location.hash.startsWith(`#${LIST}=`) ? "" : location.hash;
    if (query.has(LIST)) hash = `#${new URLSearchParams({ [LIST]: texts[LIST] })}`;
    query.delete(LIST);
    history.replaceState(null, "", `?${query}${hash}`);
  }

  return { applies, asNumber, read, fromAddress, toAddress };
})();
