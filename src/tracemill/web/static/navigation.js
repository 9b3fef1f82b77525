// Shows another state of a page without a reload.

import { keepingDrafts } from "./drafts.js";
import { toast, withdraw } from "./messages.js";
import { fetched, parsed, showingWork } from "./requests.js";

const scrollers = (part) => [...part.querySelectorAll(".scroll")];

/** Replaces a part of the page. It keeps the focus and the open disclosures, where they have ids, and how far each
 * table is scrolled sideways. */
export function replace(old, fresh) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const open = [...old.querySelectorAll("details[id]")].map((details) => [details.id, details.open]);
  const offsets = scrollers(old).map((scroller) => scroller.scrollLeft);
  if (old.matches("main")) keepingDrafts(() => old.replaceWith(fresh));
  else old.replaceWith(fresh);
  for (const [id, isOpen] of open) document.getElementById(id)?.toggleAttribute("open", isOpen);
  scrollers(fresh).forEach((scroller, n) => offsets[n] && (scroller.scrollLeft = offsets[n]));
  const again = focused?.id ? document.getElementById(focused.id) : null;
  again?.focus({ preventScroll: true });
  if (again?.type === "search") {
    again.value = focused.value;
    again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
}

let loading;

/** Draws the page anew from an address, and then sends the document the event "shown". A later call overtakes an
 * earlier one. */
export async function show(address = location.href) {
  loading?.abort();
  const mine = (loading = new AbortController());
  try {
    const reply = await showingWork(() => fetched(address, { signal: mine.signal }));
    const fresh = (await parsed(reply)).querySelector("main");
    replace(document.querySelector("main"), fresh);
    if (reply.url !== location.href.split("#")[0]) history.pushState(null, "", reply.url);
    show.address = location.pathname + location.search;
    for (const name of ["update", "conflict"]) withdraw(name);
    document.dispatchEvent(new Event("shown"));
  } catch (error) {
    if (error.name !== "AbortError") toast(error.message, "bad");
  }
}
show.address = location.pathname + location.search;
addEventListener("popstate", () => show.address !== location.pathname + location.search && location.reload());
