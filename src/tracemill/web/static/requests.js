// Requests to the server. A session that ends, or settings that someone else changes, never cost what was typed.

import { forgetDraft, hasDraft } from "./drafts.js";
import { offer, withdraw } from "./messages.js";

let underWay = 0;

export const isWorking = () => underWay > 0;

export async function showingWork(work) {
  document.documentElement.classList.toggle("working", ++underWay > 0);
  try {
    return await work();
  } finally {
    document.documentElement.classList.toggle("working", --underWay > 0);
  }
}

export async function parsed(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/** Leaves for the sign-in page, unless that would take a half-filled form away. */
function askToSignIn() {
  const { signIn } = document.body.dataset;
  if (hasDraft()) {
    const text = "Your session has ended. Sign in in a new tab, then come back. What you typed stays here.";
    offer("sign-in", text, "Sign in again", () => open(signIn));
  } else location.assign(`${signIn}?${new URLSearchParams({ then: location.pathname + location.search })}`);
}

/** Returns the response, or throws an error with the server's reason and its `status`. */
export async function fetched(address, options) {
  const reply = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (reply.ok) {
    withdraw("sign-in");
    return reply;
  }
  let { detail } = await reply.json().catch(() => ({}));
  if (reply.status === 401 && document.body.dataset.signIn) {
    askToSignIn();
    detail = "Your session has ended. Sign in again, and then try once more.";
  }
  throw Object.assign(new Error(detail ?? `The server answered ${reply.status}.`), { status: reply.status });
}

/** Returns the page's part #freshness as the server has it now. */
export async function currentFreshness() {
  const reply = await fetched(document.getElementById("freshness").dataset.address);
  return (await parsed(reply)).getElementById("freshness");
}

/** A session that was begun in another tab has another CSRF token. Returns whether that was so. */
async function adoptedNewSession(usedToken) {
  if (!usedToken) return false;
  document.body.dataset.csrf = (await currentFreshness()).dataset.csrf;
  return document.body.dataset.csrf !== usedToken;
}

let lastSubmit;
document.addEventListener("submit", (event) => (lastSubmit = event), true);

/**
 * Sends JSON or a file. Returns the response, or throws the server's reason.
 * If it is called while a form's submit event is being handled, success ends that form's draft, unless the button that
 * was pressed has data-keep-draft. After a conflict the form gets the event "conflict".
 */
export function send(method, address, body, signal) {
  const isSaving = lastSubmit?.eventPhase && method !== "GET" && !lastSubmit.submitter?.matches("[data-keep-draft]");
  const form = isSaving ? lastSubmit.target : null;
  const isFile = body instanceof Blob;
  const attempt = () => {
    const headers = {
      "X-CSRF-Token": document.body.dataset.csrf,
      ...(isFile ? {} : { "Content-Type": "application/json" }),
    };
    return fetched(address, { method, headers, signal, body: isFile ? body : JSON.stringify(body) });
  };
  return showingWork(async () => {
    const { csrf } = document.body.dataset;
    try {
      const reply = await attempt().catch(async (error) => {
        if (error.status === 403 && (await adoptedNewSession(csrf))) return attempt();
        throw error;
      });
      if (form) forgetDraft(form);
      return reply;
    } catch (error) {
      if (error.status === 409) form?.dispatchEvent(new Event("conflict", { bubbles: true }));
      throw error;
    }
  });
}
