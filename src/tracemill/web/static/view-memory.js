// Remembers each view's own choices, such as a search, an order or a slider, while other views are looked at.
//
// The element with data-remember lists those parameters. A link to the view gets them back if it is in the tabs or has
// data-recall. They last as long as the browser's tab, and the address still holds all that a page shows.

const storageKey = (path) => `tracemill-view ${path}`;

function remember() {
  const names = document.querySelector("[data-remember]")?.dataset.remember.split(" ");
  if (!names) return;
  const own = [...new URLSearchParams(location.search)].filter(([name]) => names.includes(name));
  sessionStorage.setItem(storageKey(location.pathname), new URLSearchParams(own));
}

function recall() {
  for (const link of document.querySelectorAll("nav.tabs a, a[data-recall]")) {
    const address = new URL(link.href);
    const remembered = new URLSearchParams(sessionStorage.getItem(storageKey(address.pathname)) ?? "");
    const missing = [...remembered].filter(([name]) => !address.searchParams.has(name));
    for (const [name, value] of missing) address.searchParams.append(name, value);
    if (missing.length) link.href = address.pathname + address.search;
  }
}

function onShown() {
  remember();
  recall();
}

addEventListener("pageshow", onShown);
document.addEventListener("shown", onShown);
// A view may have rewritten its address since it was shown.
addEventListener("pagehide", remember);
onShown();
