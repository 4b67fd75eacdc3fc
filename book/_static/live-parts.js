// The elements that live figures, the explorer and cells have in common. Words enter them only as text.
const LiveParts = (() => {
  function make(parent, tag, properties = {}) {
    return parent.appendChild(Object.assign(document.createElement(tag), properties));
  }

  // A line that a screen reader reads out when it changes.
  function addStatus(parent, properties) {
    const status = make(parent, "p", properties);
    status.setAttribute("role", "status");
    return status;
  }

  // Writing the same words again would have them read out again.
  function say(element, text) {
    if (element.textContent !== text) element.textContent = text;
  }

  function addButton(parent, textContent, onclick) {
    return make(parent, "button", { type: "button", textContent, onclick });
  }

  // Not `disabled`, which would drop the keyboard's focus from a button that has just been pressed.
  function setIdle(button, idle) {
    button.setAttribute("aria-disabled", idle);
  }

  // A slider jumps to a finger at once, before the browser knows whether that finger is scrolling the page.
  // So it is held until the finger has moved along it, or has lifted without a scroll.
  function holdStillInAScroll(slider) {
    const ALONG = 6; // pixels
    let touch;
    function release() {
      const wanted = touch.wanted;
      touch = undefined;
      if (wanted === undefined) return;
      slider.value = wanted;
      for (const kind of ["input", "change"]) slider.dispatchEvent(new Event(kind, { bubbles: true }));
    }
    slider.addEventListener("pointerdown", ({ pointerType, clientX, clientY }) => {
      touch = pointerType === "touch" ? { x: clientX, y: clientY, held: slider.value } : undefined;
    });
    slider.addEventListener("input", () => {
      if (!touch) return;
      touch.wanted = slider.value;
      slider.value = touch.held;
    });
    slider.addEventListener("pointermove", ({ clientX, clientY }) => {
      if (touch && Math.abs(clientX - touch.x) > Math.max(ALONG, Math.abs(clientY - touch.y))) release();
    });
    slider.addEventListener("pointerup", () => {
      if (touch) release(); // a scroll ends in pointercancel instead
    });
    for (const kind of ["touchend", "touchcancel"]) slider.addEventListener(kind, () => (touch = undefined));
  }

  function addSlider(parent, id) {
    // Without `autocomplete`, a browser would restore the slider on Back, and tell nobody.
    const slider = make(parent, "input", { id, type: "range", min: 0, autocomplete: "off" });
    holdStillInAScroll(slider);
    return slider;
  }

  // A title, an empty drawing and its key. Returns the drawing.
  function addPanel(parent, { title, key }) {
    const box = make(parent, "div");
    make(box, "div", { className: "title", textContent: title });
    const svg = box.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
    const name = title || Object.values(key).join(", ");
    const attributes = { viewBox: "0 0 340 240", role: "img", "aria-label": name };
    for (const [attribute, value] of Object.entries(attributes)) svg.setAttribute(attribute, value);
    make(box, "div", { className: "key" });
    setKey(svg, key);
    return svg;
  }

  // `key` has the words for each look.
  function setKey(svg, key) {
    const box = svg.nextElementSibling;
    box.replaceChildren();
    for (const [className, textContent] of Object.entries(key)) make(box, "span", { className, textContent });
  }

  // The numbers of a row that `labels` names. None is parted from its name at the end of a line.
  function reading(row, labels) {
    const numbers = Object.entries(labels)
      .filter(([column]) => row[column] != null)
      .map(([column, label]) => `${label} ${Number(row[column].toPrecision(4))}`);
    return numbers.map((text) => text.replaceAll(" ", "\u00a0")).join("\u00a0· ");
  }

  return { make, addStatus, say, addButton, setIdle, addSlider, addPanel, setKey, reading };
})();
