// Sphinx's search knows only whole pages, and fetches its excerpts, which a page opened from a file may not do.
// This one searches sections.js, which hdattention_book/extension.py writes: each section, term and API entry with its text.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const MATH = /\\\(.*?\\\)/gs;
  const EXCERPT = 240; // characters, as far as whole sentences allow
  // Scores, which only put the results in order.
  const EXACT = { term: 1000, section: 500 }; // the query is a term of the glossary
  const PARTLY = { term: 300, section: 100 }; // or a part of one
  const [NAME_IN_CODE, IN_TITLE, IN_PROSE] = [200, 30, 3];
  const MOST_MENTIONS = 9; // so that prose never outscores a title
  const API_SHARE = 0.01;

  const make = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const load = (src) => new Promise((onload) => make(document.head, "script", { src, onload }));

  // Stems between spaces, so that dashes, accents, plurals and -ise or -ize make no difference.
  const stemmer = new Stemmer();
  const known = new Map();
  function stem(word) {
    if (!known.has(word)) known.set(word, stemmer.stemWord(word.replace(/(?<=...)is(?=e|ation|ing)/, "iz")));
    return known.get(word);
  }
  function stems(text) {
    const plain = text.replace(MATH, " ").normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();
    return ` ${(plain.match(/[\p{Letter}\p{Number}]+/gu) ?? []).map(stem).join(" ")} `;
  }

  // A term of the glossary comes first, then the section that it points to, and the API page last.
  // Only a name typed exactly as in code lifts an entry of that page.
  function ranked(query, phrase, words) {
    const scores = new Map();
    const add = (url, score) => scores.set(url, (scores.get(url) ?? 0) + score);
    const count = (text, part) => text.split(part).length - 1;
    for (const { url, titles, text, code, see } of SECTIONS) {
      const [names, prose] = [titles.map(stems), stems(text.join(" "))];
      const all = names.join("") + prose + stems(code.join(" "));
      if (!words.every((word) => all.includes(` ${word}`))) continue;
      const named = names.some((name) => name.includes(phrase));
      let score = 1 + IN_PROSE * Math.min(count(prose, phrase), MOST_MENTIONS);
      if (named) score += IN_TITLE;
      if (words.every((word) => prose.includes(word))) score += 1;
      if (url.startsWith("api.html")) {
        const asInCode = titles.some((title) => title.endsWith(`.${query.replace(/^hd\./, "")}`));
        add(url, asInCode ? NAME_IN_CODE : API_SHARE * score);
      } else if (url.includes("#term-") && named) {
        const { term, section } = names.includes(phrase) ? EXACT : PARTLY;
        add(url, term);
        if (see) add(see, section);
      } else add(url, score);
    }
    const scoreOf = ({ url, labels }) => [url, ...labels].reduce((sum, each) => sum + (scores.get(each) ?? 0), 0);
    return SECTIONS.filter(scoreOf).sort((a, b) => scoreOf(b) - scoreOf(a));
  }

  // From the first sentence that has the words. A formula is never cut.
  function excerpt(text, phrase, words) {
    const sentences = text.flatMap((block) => block.match(/(?:\\\(.*?\\\)|.)+?(?:[.?!](?=\s)|$)/gs) ?? []);
    const first = (part) => sentences.findIndex((sentence) => stems(sentence).includes(part));
    const start = [phrase, ...words].map(first).find((i) => i >= 0) ?? 0;
    let shown = "";
    for (const next of sentences.slice(start)) {
      if (shown && shown.length + next.length > EXCERPT) break;
      shown += ` ${next}`;
    }
    return shown;
  }

  Search.performSearch = async (typed) => {
    await load("sections.js");
    const query = typed.trim();
    const phrase = stems(query);
    const every = phrase.split(" ").filter(Boolean);
    const rare = every.filter((word) => !stopwords.includes(word));
    const words = rare.length ? rare : every;
    const found = words.length ? ranked(query, phrase, words) : [];
    localStorage.setItem("sphinx_highlight_terms", query.toLowerCase());

    const out = document.getElementById("search-results");
    make(out, "p", { className: "search-summary", textContent: `Sections that match: ${found.length || "none"}.` });
    const list = make(out, "ul", { className: "search" });
    for (const { url, page, titles, text } of found) {
      const item = make(list, "li");
      const title = titles.join(", ");
      make(item, "a", { href: url, textContent: title === page ? page : `${page} › ${title}` });
      make(item, "p", { className: "context", textContent: excerpt(text, phrase, words) });
    }
    if (list.textContent.includes("\\(")) {
      window.MathJax = { startup: { elements: [list] } };
      load("_static/mathjax/tex-chtml.js");
    }
  };
});
