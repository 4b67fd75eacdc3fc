// The explorer's controls. Each kind writes what the reader does with `set`, and returns how to show a text.
const ExplorerControls = (() => {
  const FINE_STEPS = 200; // of a slider once Python runs: about a pixel each. Its box takes any value.

  function addMenu(row, id, { choices }, set) {
    const menu = LiveParts.make(row, "select", { id, autocomplete: "off" });
    for (const [name, label] of Object.entries(choices)) menu.add(new Option(label, name));
    menu.addEventListener("input", () => set(menu.value));
    return (text) => {
      const offered = [...menu.options].some(({ value }) => value === text);
      if (!offered) menu.add(Object.assign(new Option(text.slice(0, 40), text), { disabled: true }));
      menu.value = text;
    };
  }

  function addList(row, id, control, set) {
    const properties = { id, rows: 3, spellcheck: false, autocomplete: "off", placeholder: "4, 3, 2, 1, 0, 0, 0, 0" };
    const box = LiveParts.make(row, "textarea", properties);
    box.addEventListener("input", () => set(box.value));
    return (text) => {
      if (box.value !== text) box.value = text;
    };
  }

  function fineStops({ range: [low, high], log, whole, stops }) {
    const fine = Array.from({ length: FINE_STEPS + 1 }, (_, i) => {
      const value = log ? low * (high / low) ** (i / FINE_STEPS) : low + ((high - low) * i) / FINE_STEPS;
      return whole ? Math.round(value) : Number(value.toPrecision(3));
    });
    return [...new Set([...fine, ...stops])].sort((a, b) => a - b);
  }

  function addNumber(row, id, control, set) {
    const slider = LiveParts.addSlider(row, id);
    const properties = { id: `${id}-value`, type: "text", spellcheck: false, autocomplete: "off" };
    const box = LiveParts.make(row, "input", properties);
    box.setAttribute("aria-label", `${control.label}, as a number`);
    const fine = fineStops(control);
    let stops, shown;
    slider.addEventListener("input", () => set(String(stops[slider.valueAsNumber])));
    box.addEventListener("change", () => set(box.value));
    return (text, continuous) => {
      stops = continuous ? fine : control.stops;
      const gaps = stops.map((stop) => Math.abs(stop - ExplorerSetting.asNumber(text)));
      slider.max = stops.length - 1;
      slider.value = gaps.indexOf(Math.min(...gaps));
      slider.disabled = stops.length === 1;
      slider.setAttribute("aria-valuetext", text);
      if (text !== shown) box.value = text; // otherwise the reader may be typing in it
      shown = text;
    };
  }

  function addControl(parent, control, set) {
    const id = `explorer-${control.name}`;
    const row = LiveParts.make(parent, "div", { className: "control" });
    LiveParts.make(row, "label", { htmlFor: id, textContent: control.label });
    let addInput = addNumber;
    if (control.choices) addInput = addMenu;
    if (control.list) addInput = addList;
    const showText = addInput(row, id, control, (text) => set(control.name, text));
    const onPaper = LiveParts.make(row, "span", { className: "value" });
    const fault = LiveParts.addStatus(row, { id: `${id}-fault`, className: "fault" });
    const inputs = row.querySelectorAll("input, select, textarea");
    for (const input of inputs) input.setAttribute("aria-describedby", fault.id);

    let needed = control.stops?.length !== 1; // one with a single stored value waits until it has a use
    return ({ texts, faults, continuous }) => {
      const text = texts[control.name];
      if (continuous || text !== String(control.start)) needed = true;
      row.hidden = !(needed && ExplorerSetting.applies(control, texts));
      showText(text, continuous);
      onPaper.textContent = control.choices && !faults[control.name] ? control.choices[text] : text;
      LiveParts.say(fault, faults[control.name] ?? "");
      for (const input of inputs) input.setAttribute("aria-invalid", control.name in faults);
    };
  }

  // `set` takes a control's name and its new text. Returns a function that brings all of them up to date.
  function add(parent, controls, set) {
    const form = LiveParts.make(parent, "div", { className: "settings" });
    const shows = controls.map((control) => addControl(form, control, set));
    return (state) => shows.forEach((show) => show(state));
  }

  return { add };
})();
