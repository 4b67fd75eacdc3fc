// Sphinx's search knows only whole pages, and fetches its excerpts, which a page opened from a file may not do.
// This one searches sections.js, which hdattention_book/extension.py writes: each section, term and API entry with its text.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const MOST = 40; // results
  const EXCERPT = 240; // characters, as far as whole sentences allow
  // What others call a thing, and the book's own words for it. A query is tried both ways.
  const OUR_WORDS = [
    ["multi head attention", "several heads"],
    ["multi head", "several heads"],
    ["multihead attention", "several heads"],
    ["multihead", "several heads"],
    ["generalization error", "test error"],
    ["rotary position embedding", "rotary positions"],
    ["rotary positional embedding", "rotary positions"],
    ["rotary embedding", "rotary positions"],
    ["teacher", "target"],
  ];
  const QUESTION_WORDS = "can do does how i what when where which who why".split(" "); // Sphinx's stop words lack them
  // A section's score is Okapi BM25, with its usual two constants. A word counts so many times in a title, and in code.
  const [SATURATION, LENGTH_EFFECT] = [1.2, 0.75];
  const [IN_TITLE, IN_CODE] = [6, 0.3];
  const [PHRASE_IN_TITLE, PHRASE_IN_PROSE] = [2, 1.5]; // factors, if the words stand together
  const PART_OF_A_WORD = { letters: 4, weight: 0.4 }; // so that "eigen" finds "eigenvalue"
  const LEAST_SHARE = 0.4; // of the query, with rare words counting for more, that a result must have
  // Results come in these groups, and by score within each.
  const GROUP = { name: 0, term: 1, explanation: 2, whole: 3, partial: 4, checks: 5, api: 6, bibliography: 7 };

  const make = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const load = (src) => new Promise((onload) => make(document.head, "script", { src, onload }));
  const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

  const stemmer = new Stemmer();
  const known = new Map();
  function stem(word) {
    if (!known.has(word)) known.set(word, stemmer.stemWord(SearchWords.fold(word)));
    return known.get(word);
  }
  const STOP = new Set([...stopwords, ...QUESTION_WORDS]);
  const isTelling = (word) => !STOP.has(word.toLowerCase());
  const stems = (text) => SearchWords.words(text).filter(isTelling).map(stem);
  const phrase = (parts) => ` ${parts.join(" ")} `;

  // Each section with its stems, and for each stem how often each section has it.
  function indexed() {
    const counts = new Map();
    const sections = SECTIONS.map((section) => {
      const names = section.titles.map(stems);
      const [prose, code] = [section.text, section.code].map((blocks) => stems(blocks.join(" ")));
      const entry = { ...section, names: names.map(phrase), prose: phrase(prose), length: prose.length };
      for (const [found, weight] of [[names.flat(), IN_TITLE], [prose, 1], [code, IN_CODE]]) {
        for (const each of found) {
          if (!counts.has(each)) counts.set(each, new Map());
          counts.get(each).set(entry, (counts.get(each).get(entry) ?? 0) + weight);
        }
      }
      return entry;
    });
    return { sections, counts, meanLength: sum(sections.map(({ length }) => length)) / sections.length };
  }

  // The query as typed; in the book's words; and with or without a hyphen, as in pre-trained and crossentropy.
  function readings(query, { counts }) {
    const words = SearchWords.words(query).filter(isTelling);
    const typed = words.map(stem);
    const all = [typed];
    for (const [theirs, ours] of OUR_WORDS) {
      const reworded = phrase(typed).replace(phrase(stems(theirs)), phrase(stems(ours)));
      if (reworded === phrase(typed)) continue;
      all.push(reworded.trim().split(" "));
      break;
    }
    words.forEach((word, i) => {
      const joined = stem(word + (words[i + 1] ?? ""));
      if (i + 1 < words.length && counts.has(joined)) all.push(typed.toSpliced(i, 2, joined));
      if (counts.has(typed[i])) return;
      for (let cut = 3; cut <= word.length - 3; cut++) {
        const halves = [word.slice(0, cut), word.slice(cut)].map(stem);
        if (halves.every((half) => counts.has(half))) all.push(typed.toSpliced(i, 1, ...halves));
      }
    });
    return all.filter((reading) => reading.length);
  }

  // The stems of the book that count for one of the query, each with its weight.
  function matches(wanted, { counts }) {
    const isLong = wanted.length >= PART_OF_A_WORD.letters;
    const longer = [...counts.keys()].filter((each) => isLong && each !== wanted && each.startsWith(wanted));
    return [[wanted, 1], ...longer.map((each) => [each, PART_OF_A_WORD.weight])];
  }

  // For one reading of the query: each section that has enough of it, with its score and whether it has all.
  function scored(reading, index) {
    const { sections, counts, meanLength } = index;
    const terms = reading.map((wanted) => {
      const mentions = new Map();
      for (const [each, weight] of matches(wanted, index)) {
        counts.get(each)?.forEach((count, section) => mentions.set(section, (mentions.get(section) ?? 0) + weight * count));
      }
      return { mentions, rarity: Math.log(1 + (sections.length - mentions.size + 0.5) / (mentions.size + 0.5)) };
    });
    const rarities = (some) => sum(some.map(({ rarity }) => rarity));
    return sections.flatMap((section) => {
      const present = terms.filter(({ mentions }) => mentions.has(section));
      const share = rarities(present) / rarities(terms);
      if (share < LEAST_SHARE) return [];
      const damping = SATURATION * (1 - LENGTH_EFFECT + (LENGTH_EFFECT * section.length) / meanLength);
      const saturated = (count) => count / (count + damping);
      let score = share * sum(present.map(({ mentions, rarity }) => rarity * saturated(mentions.get(section))));
      if (section.names.some((name) => name.includes(phrase(reading)))) score *= PHRASE_IN_TITLE;
      if (section.prose.includes(phrase(reading))) score *= PHRASE_IN_PROSE;
      return [{ section, score, isWhole: present.length === terms.length, isItsName: section.names.includes(phrase(reading)) }];
    });
  }

  // The notation defines a symbol in the row that has it in its first cell.
  const defines = (row, reading) => phrase(stems(row.split(" · ")[0])).includes(phrase(reading));

  // A term of the glossary comes first, then the section that it points to. Only a name typed as in code lifts an entry of the API.
  function groupOf({ section: { url, titles, text }, isWhole, isItsName }, query, reading) {
    const isSymbol = SearchWords.words(query).every(SearchWords.isSymbol);
    if (url.startsWith("api.html#hdattention")) {
      const asInCode = titles.some((title) => title.endsWith(`.${query.replace(/^hd\./, "")}`));
      const looksLikeCode = /[_.]|^[A-Z][a-z]+[A-Z]/.test(query);
      if (asInCode && !isSymbol) return looksLikeCode ? GROUP.name : GROUP.whole;
    }
    if (url.startsWith("api.html")) return GROUP.api;
    if (url.startsWith("references.html")) return GROUP.bibliography;
    if (url.startsWith("evidence.html") || url.endsWith("#verdict-and-checks")) return GROUP.checks;
    if (url.includes("#term-") && isItsName) return GROUP.term;
    if (url.startsWith("notation.html") && isSymbol && text.some((row) => defines(row, reading))) return GROUP.term;
    return isWhole ? GROUP.whole : GROUP.partial;
  }

  function ranked(query, all, index) {
    const results = all.flatMap((reading) =>
      scored(reading, index).map((result) => ({ ...result, reading, group: groupOf(result, query, reading) })),
    );
    for (const term of results.filter(({ group }) => group === GROUP.term)) {
      const { see } = term.section;
      const section = index.sections.find(({ url, labels }) => url === see || url.split("#")[0] === see || labels.includes(see));
      if (section && term.section.url.includes("#term-")) results.push({ ...term, section, group: GROUP.explanation });
    }
    results.sort((a, b) => a.group - b.group || b.score - a.score);
    return results.filter(({ section }, i) => results.findIndex((other) => other.section === section) === i);
  }

  // From the first sentence that has the words. A formula is never cut.
  function excerpt({ url, text }, reading) {
    const sentences = text.flatMap((block) => block.match(/(?:\\\(.*?\\\)|.)+?(?:[.?!](?=\s)|$)/gs) ?? []);
    const first = (part) => sentences.findIndex((sentence) => phrase(stems(sentence)).includes(part));
    const defining = sentences.findIndex((row) => url.startsWith("notation") && defines(row, reading));
    const places = [defining, first(phrase(reading)), ...reading.map((each) => first(` ${each}`))];
    let shown = "";
    for (const next of sentences.slice(places.find((i) => i >= 0) ?? 0)) {
      if (shown && (shown.includes(" · ") || shown.length + next.length > EXCERPT)) break;
      shown += ` ${next}`;
    }
    return shown;
  }

  Search.performSearch = async (typed) => {
    await load("sections.js");
    const [query, index] = [typed.trim(), indexed()];
    const results = ranked(query, readings(query, index), index);

    const out = document.getElementById("search-results");
    const shown = results.length > MOST ? ` Here are the best ${MOST}.` : "";
    make(out, "p", { className: "search-summary", textContent: `Sections that match: ${results.length || "none"}.${shown}` });
    const list = make(out, "ul", { className: "search" });
    for (const { section, reading } of results.slice(0, MOST)) {
      const { url, page, titles, text } = section;
      const wanted = new Set(reading.flatMap((each) => matches(each, index).map(([match]) => match)));
      const isFound = (word) => isTelling(word) && wanted.has(stem(word));
      const found = new Set(SearchWords.words([...titles, ...text].join(" ")).filter(isFound).map(SearchWords.fold));
      const href = found.size ? url.replace("#", `?${new URLSearchParams({ found: [...found].join(" ") })}#`) : url;

      const item = make(list, "li");
      const title = titles.join(", ");
      make(item, "a", { href, textContent: title === page ? page : `${page} › ${title}` });
      SearchWords.mark(make(item, "p", { className: "context", textContent: excerpt(section, reading) }), isFound);
    }
    if (list.textContent.includes("\\(")) {
      window.MathJax = { startup: { elements: [list] } };
      load("_static/mathjax/tex-chtml.js");
    }
  };
});
