// How the search reads text: as stems, so that accents, hyphens, plurals and spellings make no difference.
// It also marks the words that were found, on the page that a result leads to.
const SearchWords = (() => {
  const WORD = /\p{Letter}[\p{Letter}\p{Mark}]*|\p{Number}+/gu; // so GPT2 and GPT-2 are the same two words
  const FORMULA = /\\\(.*?\\\)/gs;
  const GREEK = Object.fromEntries(
    "α alpha,β beta,γ gamma,δ delta,ε epsilon,ϵ epsilon,ζ zeta,η eta,θ theta,κ kappa,λ lambda,μ mu,ν nu,ξ xi,ρ rho,σ sigma,τ tau,φ phi,χ chi,ψ psi,ω omega"
      .split(",")
      .map((pair) => pair.split(" ")),
  );
  const SYMBOL = new RegExp(String.raw`\\(?:var)?(${Object.values(GREEK).join("|")})(?![a-z])`, "gi");
  // British spellings as American ones. Text and query are folded alike, so a rule that overreaches does no harm.
  const SPELLINGS = [
    [/(?<=...[iy])s(?=e|ation|ing|abl)/, "z"],
    [/(?<=..[tb])r(?:e(s?)|(ed|ing))$/, "er$1$2"],
    [/(?<=...)our/, "or"],
    [/(?<=...e)ll(?=ed|ing)/, "l"],
    [/^marcenko/, "marchenko"],
  ];

  function fold(word) {
    const plain = word.toLowerCase().normalize("NFD").replace(/\p{Mark}/gu, "");
    return GREEK[plain] ?? SPELLINGS.reduce((text, [from, to]) => text.replace(from, to), plain);
  }

  // Of a formula, only its Greek letters can be searched for.
  function words(text) {
    const symbols = (formula) => ` ${[...formula.matchAll(SYMBOL)].map((found) => found[1]).join(" ")} `;
    return text.replace(FORMULA, symbols).match(WORD) ?? [];
  }

  // Whole words only, and never inside a formula, which would spoil its TeX.
  function mark(element, isFound) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) texts.push(walker.currentNode);
    for (const text of texts) {
      if (text.parentElement.closest(".math, script, style, svg, textarea, button")) continue;
      const outsideFormulas = text.data.replace(FORMULA, (formula) => " ".repeat(formula.length));
      for (const { 0: word, index } of [...outsideFormulas.matchAll(WORD)].reverse()) {
        if (!isFound(word)) continue;
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + word.length);
        range.surroundContents(Object.assign(document.createElement("mark"), { className: "found" }));
      }
    }
  }

  // A result's address lists the words, since pages opened from files need not share any storage.
  const address = new URL(location);
  const found = address.searchParams.get("found")?.split(" ");
  if (found) {
    address.searchParams.delete("found");
    history.replaceState(history.state, "", address);
    document.addEventListener("DOMContentLoaded", () => {
      mark(document.querySelector("article"), (word) => found.includes(fold(word)));
    });
    document.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      document.querySelectorAll("mark.found").forEach((each) => each.replaceWith(...each.childNodes));
    });
  }

  return { fold, words, mark, isSymbol: (word) => Object.values(GREEK).includes(fold(word)) };
})();
