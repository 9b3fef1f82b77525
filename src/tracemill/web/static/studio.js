// What every page shares. Templates ask for it with attributes:
//
//   <form data-live>
//     is a GET form that updates the page as it changes, and keeps its state in the address. <a data-live> does so too.
//   <form data-send="POST /route">
//     sends its fields as JSON, on top of data-body. A dot in a field's name nests it. The form may have data-confirm
//     (a question), data-done (a message), data-then (an address), data-download (a file's name for the answer), and a
//     [role=alert] for its error. Without data-then, the page goes to what the route has created, or is refreshed.
//   <x id="…" data-refresh="SECONDS">
//     is fetched again and again. With data-refresh-page, the whole page is.
//   <x data-manual-update>
//     makes the page offer a new run's figures, where it would otherwise show them by itself.
//
// Parts of a page are replaced as it is used, so a page's own script should be a custom element, or listen on the
// document. Every form keeps its unsaved content, as drafts.js describes.

import { saveFile } from "./downloads.js";
import { forgetDraft, hasDraft } from "./drafts.js";
import { serverNow } from "./freshness.js";
import { offer, toast } from "./messages.js";
import { show } from "./navigation.js";
import { send } from "./requests.js";
import "./view-memory.js";

export { forgetDraft, send, serverNow, show, toast };

export function fields(form, submitter) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const [name, value] of new FormData(form, submitter)) {
    const keys = name.split(".");
    const last = keys.pop();
    keys.reduce((part, key) => (part[key] ??= {}), body)[last] = value;
  }
  return body;
}

async function submit(form, submitter) {
  const { confirm: question, done, then, download } = form.dataset;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const alert = form.querySelector("[role=alert]");
  form.ariaBusy = "true";
  try {
    const reply = await send(...form.dataset.send.split(" "), fields(form, submitter));
    if (download) await saveFile(reply, download);
    const next = then ?? (reply.status === 201 && reply.headers.get("Location"));
    if (done) toast(done);
    await (next ? location.assign(next) : show());
  } catch (error) {
    if (alert) Object.assign(alert, { textContent: error.message, hidden: false });
    else toast(error.message, "bad");
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches("[data-send]")) {
    event.preventDefault();
    submit(form, event.submitter);
  } else if (form.matches("[data-live]")) {
    event.preventDefault();
    const given = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
    show(`${form.getAttribute("action") ?? location.pathname}?${new URLSearchParams(given)}`);
  } else if (!event.defaultPrevented && form.method === "get") document.documentElement.classList.add("working");
});

document.addEventListener("conflict", ({ target }) => {
  if (!hasDraft(target) || target.closest("[data-draft=off]")) return;
  const text = "Nothing was saved. Load the latest settings under what you typed, check the form, and save again.";
  offer("conflict", text, "Load the latest", () => show());
});

let typing;
document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-live]") || target.type !== "search") return;
  clearTimeout(typing);
  typing = setTimeout(() => document.getElementById(target.id)?.form.requestSubmit(), 300);
});
document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-live]") && target.type !== "search") target.form.requestSubmit();
});

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-theme-switch]")) {
    const root = document.documentElement;
    const dark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    document.cookie = `tracemill-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  }
  const link = event.target.closest("a[href]:not([download], [href^='#'])");
  if (link && !(event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey)) {
    if (link.matches("[data-live]")) {
      event.preventDefault();
      show(link.href);
    } else document.documentElement.classList.add("working");
  }
  for (const menu of document.querySelectorAll("details.dropdown[open]")) menu.open = menu.contains(event.target);
});
document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
  if (key === "Escape") for (const menu of document.querySelectorAll("details.dropdown[open]")) menu.open = false;
});
addEventListener("pageshow", () => document.documentElement.classList.remove("working"));
