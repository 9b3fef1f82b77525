// Keeps an open page true: its figures, the notices about its runs, and times such as "38 s ago".

import { hasDraft } from "./drafts.js";
import { offer } from "./messages.js";
import { replace, show } from "./navigation.js";
import { currentFreshness, fetched, isWorking, parsed } from "./requests.js";

const WATCH_SECONDS = 5;
// A pipeline may publish every second, and nobody can read a page that changes so often.
const SECONDS_BETWEEN_UPDATES = 15;

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
const main = () => document.querySelector("main");

const clockOffset = Date.parse(document.body.dataset.now) - Date.now();
/** The server's time, in milliseconds. This computer's clock may be wrong. */
export const serverNow = () => Date.now() + clockOffset;

/** Writes a distance in time as `relative` in wording.py does. */
function relative(seconds) {
  const distance = Math.abs(seconds);
  if (distance < 5) return seconds < 0 ? "just now" : "now";
  const [unit, size] = Object.entries({ d: 86400, h: 3600, min: 60 }).find(([, s]) => distance >= 2 * s) ?? ["s", 1];
  const amount = `${Math.round(distance / size).toLocaleString("en")} ${unit}`;
  return seconds < 0 ? `${amount} ago` : `in ${amount}`;
}

function updateTimes(part) {
  for (const time of part.querySelectorAll("[data-relative]")) {
    const text = relative((Date.parse(time.dataset.relative) - serverNow()) / 1000);
    if (time.textContent !== text) time.textContent = text;
  }
}

function replaceIfChanged(old, fresh) {
  for (const part of [old, fresh]) updateTimes(part);
  if (!fresh.isEqualNode(old)) replace(old, fresh);
}

// A custom element, such as a map or a Gantt chart, has a zoom and a selection that an update would reset.
let handled;
for (const kind of ["pointerdown", "keydown", "wheel"]) {
  const note = (event) => event.composedPath().some((part) => part.localName?.includes("-")) && (handled = main());
  document.addEventListener(kind, note, { capture: true, passive: true });
}

const SIGNS_OF_USE = `[data-manual-update], [data-draft=off], .arrange, details.dropdown[open],
  :is(textarea, select, [type=search]):focus`;

function isInUse() {
  return handled === main() || hasDraft() || main().querySelector(SIGNS_OF_USE) || !getSelection().isCollapsed;
}

let updatedAt = 0;

/** Brings the notices up to date. If the figures have changed, it updates the page, or offers to while it is in use. */
async function watchRuns() {
  const shown = document.querySelector("#freshness[data-watch]");
  if (!shown || document.hidden || isWorking()) return;
  const current = await currentFreshness().catch(() => null);
  if (!current || !shown.isConnected || isWorking()) return;
  const isOutdated = current.dataset.version !== shown.dataset.version;
  current.dataset.version = shown.dataset.version;
  replaceIfChanged(shown, current);
  if (!isOutdated || document.querySelector("[data-refresh-page]")) return;
  if (isInUse() || Date.now() - updatedAt < SECONDS_BETWEEN_UPDATES * 1000) {
    offer("update", "There are newer figures than this page shows.", "Update", () => show());
  } else {
    updatedAt = Date.now();
    await show();
  }
}

const refreshedParts = () => [...document.querySelectorAll("[data-refresh]")];

async function refreshParts() {
  if (!refreshedParts().length || document.hidden || isWorking()) return;
  const before = main();
  const page = await fetched(location.href).then(parsed, () => null);
  // Whatever the user has brought up meanwhile is newer.
  if (!page || isWorking() || before !== main()) return;
  if (!document.querySelector("[data-refresh-page]")) {
    for (const part of refreshedParts()) {
      const fresh = page.getElementById(part.id);
      if (fresh && !hasDraft(part)) replaceIfChanged(part, fresh);
    }
  } else if (!page.querySelector("[data-refresh-page]")) location.reload();
  else if (!hasDraft()) replace(before, page.querySelector("main"));
}

async function repeatedly(work, seconds) {
  for (;;) {
    await pause(seconds());
    await work();
  }
}

if (document.body.dataset.account) {
  setInterval(() => updateTimes(document), 1000);
  repeatedly(watchRuns, () => WATCH_SECONDS);
  repeatedly(refreshParts, () => {
    const paces = refreshedParts().map((part) => Number(part.dataset.refresh));
    return paces.length ? Math.min(...paces) : 1;
  });
}
