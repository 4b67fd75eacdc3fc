// The explorer's setting as Python and as commands. Only numbers and the menus' own names enter them.
const ExplorerCode = (() => {
  const FILE = "eigenvalues.txt";

  // The arguments of `Problem` after the target, without those that are at their defaults.
  function fieldsOf({ alpha, weight_decay, noise, beta, student, width }) {
    const fields = { alpha, weight_decay, noise };
    if (beta !== 1) Object.assign(fields, { beta, target_beta: beta });
    if (student !== "tied") fields.model = student;
    else if (width !== 1) fields.width = width;
    return Object.entries(fields);
  }

  function targetOf({ target, kappa0, gamma, d, eigenvalues }) {
    if (target === "marchenko_pastur") return { python: `MarchenkoPastur(${kappa0})`, option: `--kappa0 ${kappa0}` };
    if (target === "power_law") return { python: `PowerLaw(${gamma}, ${d})`, option: `--gamma ${gamma} --d ${d}` };
    return { python: `Eigenvalues([${eigenvalues.join(", ")}])`, option: `--target-file ${FILE}` };
  }

  function python(setting, d, seed) {
    const fields = fieldsOf(setting).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
    return [
      "import hdattention as hd",
      "",
      `target = hd.${targetOf(setting).python}`,
      `problem = hd.Problem(target, ${fields.join(", ")})`,
      "print(hd.solve(problem, modes=0).test_error)",
      `print(hd.simulate(problem, d=${d}, seed=${seed}).test_error)`,
    ].join("\n");
  }

  function commands(setting, d, seed) {
    const fields = fieldsOf(setting).map(([name, value]) => `--${name.replace("_", "-")} ${value}`);
    const problem = [targetOf(setting).option, ...fields].join(" ");
    const size = setting.target === "marchenko_pastur" ? ` --d ${d}` : ""; // the others have their own
    const lines = [`hdattention solve ${problem} --modes 0`, `hdattention simulate ${problem}${size} --seed ${seed}`];
    if (setting.eigenvalues) lines.unshift(`echo "[${setting.eigenvalues.join(", ")}]" > ${FILE}`);
    return lines.join("\n");
  }

  function addListing(parent, id, title) {
    const head = LiveParts.make(parent, "div", { className: "toolbar" });
    LiveParts.make(head, "span", { className: "title", textContent: title });
    const listing = LiveParts.make(parent, "pre", { id });
    const button = LiveParts.addButton(head, "Copy", async () => {
      try {
        await navigator.clipboard.writeText(listing.textContent);
        status.textContent = "Copied.";
      } catch {
        getSelection().selectAllChildren(listing); // as on a site without HTTPS
        status.textContent = "The browser does not let the page copy. It is selected for you.";
      }
    });
    button.id = `${id}-copy`;
    button.setAttribute("aria-label", `Copy: ${title}`);
    const status = LiveParts.addStatus(head, { className: "status" });
    return (text) => {
      if (text !== listing.textContent) status.textContent = "";
      LiveParts.say(listing, text);
    };
  }

  // Returns a function that shows the code for a setting, or none without one.
  function add(parent) {
    const box = LiveParts.make(parent, "div", { className: "listings" });
    const showPython = addListing(box, "explorer-python", "In Python");
    const showCommands = addListing(box, "explorer-commands", "In a terminal");
    return (setting, d, seed) => {
      box.hidden = !setting;
      if (!setting) return;
      showPython(python(setting, d, seed));
      showCommands(commands(setting, d, seed));
    };
  }

  return { add };
})();
