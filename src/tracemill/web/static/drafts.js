// Keeps what a person has typed into a form and not yet saved, and puts it back after a redraw or a reload.
//
// A draft is the list of steps taken in the form: each change of a field, and each click on a button with
// data-add, data-remove or data-drop. Repeating them leaves the other fields as the server now has them, and lets the
// form's own script follow. Passwords, files and fields with data-secret are never kept.
// A form that keeps its own draft has data-draft="off", on itself or on an element around it.

import { offer, withdraw } from "./messages.js";

const STORED = "tracemill-drafts";
const ROW_BUTTONS = "button:is([data-add], [data-remove], [data-drop]):not([type=submit])";
const SECRET_FIELDS = "[type=password], [type=file], [autocomplete$=password], [data-secret]";
// A connection string with a password, even a half-typed one.
const HOLDS_PASSWORD = /:\/\/[^/\s:]*:(?!\d+\/[^@]*$)|(password|pwd|secret|token)\s*=/i;

/** Each edited form, with its `key` and its `steps`. */
const drafts = new Map();
/** The steps, by key, of forms that have yet to appear. */
let waiting = {};

/** Tells a form from the others on its page, whichever version of the settings it was drawn from. */
function keyOf(form) {
  const described = (one) => {
    const { revision, ...body } = JSON.parse(one.dataset.body ?? "{}");
    const heading = one.closest("section, article")?.querySelector("h2")?.textContent;
    return JSON.stringify([one.getAttribute("id"), one.dataset.send, one.getAttribute("action"), body, heading]);
  };
  const alike = [...document.forms].filter((other) => described(other) === described(form));
  return `${described(form)} ${alike.indexOf(form)}`;
}

const nameOf = (field) => field.name || field.id || field.ariaLabel || field.type;

/** Returns the controls that a step may mean. Its `index` picks one. */
function candidates(form, { name, option }) {
  if (!name) return [...form.querySelectorAll(ROW_BUTTONS)];
  return [...form.elements].filter((field) => nameOf(field) === name && (option ?? field.value) === field.value);
}

function record(control, step) {
  const { form } = control;
  if (!drafts.has(form)) drafts.set(form, { key: keyOf(form), steps: [] });
  form.dataset.edited = "";
  if (!step || form.closest("[data-draft=off]")) return;
  const { steps } = drafts.get(form);
  step.index = candidates(form, step).indexOf(control);
  const last = steps.at(-1);
  if (step.name && ["name", "option", "index"].every((part) => last?.[part] === step[part])) steps.pop();
  if (!HOLDS_PASSWORD.test(step.value)) steps.push(step);
}

function stepOf(field) {
  const { value, checked, type } = field;
  const name = nameOf(field);
  if (field.matches(SECRET_FIELDS)) return null;
  if (type === "select-multiple") return { name, chosen: [...field.selectedOptions].map((option) => option.value) };
  return ["checkbox", "radio"].includes(type) ? { name, option: value, checked } : { name, value };
}

function repeat(form, step) {
  const control = candidates(form, step)[step.index];
  if (!control) return;
  if (!step.name) return control.click();
  const before = JSON.stringify(stepOf(control));
  if (step.chosen) for (const option of control.options) option.selected = step.chosen.includes(option.value);
  else if ("checked" in step) control.checked = step.checked;
  else control.value = step.value;
  if (JSON.stringify(stepOf(control)) === before) return;
  for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind, { bubbles: true }));
}

/** Repeats the waiting drafts whose forms are there by now. Returns whether that changed any. */
function restore() {
  if (!Object.keys(waiting).length) return false;
  const found = [...document.forms].map((form) => [form, keyOf(form)]).filter(([, key]) => key in waiting);
  for (const [form, key] of found) {
    const steps = waiting[key];
    delete waiting[key];
    for (const step of steps) repeat(form, step);
    if (drafts.has(form)) form.closest("details:not(.dropdown)")?.toggleAttribute("open", true);
  }
  return found.some(([form]) => drafts.has(form));
}

const editedForms = (part) => [...drafts.keys()].filter((form) => part.contains(form));
const place = () => `${document.body.dataset.account} ${location.pathname}${location.search}`;

/** Returns the steps of each draft by its key, including those whose form is still being fetched. */
function unsaved() {
  const edited = editedForms(document).map((form) => drafts.get(form));
  return { ...waiting, ...Object.fromEntries(edited.map(({ key, steps }) => [key, steps])) };
}

export const hasDraft = (part = document) => editedForms(part).length > 0;

/** Call this once a form is saved. A form that is sent while it handles its submit event needs no call. */
export function forgetDraft(form) {
  drafts.delete(form);
  delete form.dataset.edited;
  for (const name of ["restored", "conflict"]) withdraw(name);
}

/** Calls `redraw`, which replaces forms, and carries their drafts over to the new ones. */
export function keepingDrafts(redraw) {
  waiting = unsaved();
  drafts.clear();
  redraw();
  restore();
}

function discard() {
  drafts.clear();
  waiting = {};
  location.reload();
}

const isKept = (form) => document.body.dataset.account && form?.matches("main form:not([data-live])");

// These listen first, since a form's own script may remove the control.
document.addEventListener("input", ({ target }) => isKept(target.form) && record(target, stepOf(target)), true);
document.addEventListener(
  "click",
  ({ target }) => {
    const button = target.closest(ROW_BUTTONS);
    if (isKept(button?.form)) record(button, {});
  },
  true,
);
addEventListener("submit", (event) => event.defaultPrevented || forgetDraft(event.target));

// The sign-in page has no account, so a draft outlasts it. Any other page of the room ends the draft.
if (document.body.dataset.account) {
  addEventListener("pagehide", () => sessionStorage.setItem(STORED, JSON.stringify({ [place()]: unsaved() })));
  // By this event every module has run, so the forms' own scripts are listening.
  addEventListener("DOMContentLoaded", () => {
    waiting = JSON.parse(sessionStorage.getItem(STORED))?.[place()] ?? {};
    const restoreAndTell = () =>
      restore() && offer("restored", "What you had typed is back. It is not saved yet.", "Discard it", discard);
    restoreAndTell();
    new MutationObserver(restoreAndTell).observe(document.body, { childList: true, subtree: true });
  });
}
