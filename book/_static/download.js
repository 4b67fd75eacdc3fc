// On a page opened from a file, a browser shows a linked notebook as JSON, and may not fetch it.
// It may load a script, though, so the build leaves one beside each notebook that calls this.
function saveNotebook(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/x-ipynb+json" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href*='_sources/chapters/'][href$='.ipynb']");
  if (link && location.protocol === "file:") {
    event.preventDefault();
    document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js` }));
  }
});
