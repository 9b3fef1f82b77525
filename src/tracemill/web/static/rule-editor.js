// <rule-editor> holds the form of one label, task or business event, and a preview that follows what is typed.
// The browser's tab keeps the draft until it is saved or cancelled, also over a reload or a new sign-in.

import { addPart, fill, read } from "./rule-form.js";
import { send } from "./studio.js";

const TYPING_PAUSE = 350;
const CONFLICT = 409;

customElements.define(
  "rule-editor",
  class extends HTMLElement {
    connectedCallback() {
      this.form = this.querySelector("form");
      this.preview = this.querySelector("#preview");
      this.form.addEventListener("input", () => this.changed());
      this.form.addEventListener("click", (event) => this.onClick(event));
      this.form.addEventListener("submit", (event) => {
        event.preventDefault();
        this.save();
      });
      this.draftKey = `rule-draft ${location.pathname}${location.search}`;
      const draft = sessionStorage.getItem(this.draftKey);
      const { opened, rule } = JSON.parse(draft ?? this.dataset.saved);
      Object.assign(this, { opened, section: rule.section });
      fill(this.form, rule);
      this.querySelector("[data-restored]").hidden = !draft;
      if (draft) this.changed();
      else this.offerValues();
    }

    get body() {
      return { opened: this.opened, rule: read(this.form, this.section) };
    }

    offerValues() {
      for (const row of this.form.querySelectorAll("[data-part=row]")) {
        const column = row.querySelector("[name=column]").value;
        for (const input of row.querySelectorAll("input")) input.setAttribute("list", `values-${column}`);
      }
    }

    onClick({ target }) {
      const part = target.closest("[data-part]");
      if (target.matches("[data-add]")) {
        addPart(part, target.dataset.add).querySelector("input, select").focus();
        this.changed();
      } else if (target.matches("[data-remove]")) {
        const around = part.parentElement.closest("[data-part]");
        part.remove();
        [...around.querySelectorAll(`[data-add]`)].at(-1).focus();
        this.changed();
      } else if (target.matches("[data-anyway]")) {
        this.save(this.form.querySelector("[role=alert]").textContent);
      } else if (target.matches("[data-cancel], [data-discard]")) {
        sessionStorage.removeItem(this.draftKey);
        if (target.matches("[data-discard]")) location.reload();
      }
    }

    changed() {
      sessionStorage.setItem(this.draftKey, JSON.stringify(this.body));
      this.offerValues();
      this.preview.ariaBusy = "true";
      this.stopTrying();
      this.typing = setTimeout(() => this.tryOut(), TYPING_PAUSE);
    }

    stopTrying() {
      clearTimeout(this.typing);
      this.trying?.abort();
    }

    async tryOut() {
      this.trying = new AbortController();
      try {
        const reply = await send("POST", `${this.dataset.rules}/preview`, this.body, this.trying.signal);
        this.preview.innerHTML = await reply.text();
        this.preview.ariaBusy = null;
        this.complain("");
      } catch (error) {
        if (error.name !== "AbortError") this.complain(error.message);
      }
    }

    async save(acceptedWarning = "") {
      if (this.form.ariaBusy) return;
      this.form.ariaBusy = "true";
      this.stopTrying();
      try {
        await send("POST", this.dataset.rules, { ...this.body, in_spite_of: acceptedWarning });
        sessionStorage.removeItem(this.draftKey);
        location.assign(this.dataset.rules);
      } catch (error) {
        if (this.preview.ariaBusy) await this.tryOut();
        this.complain(error.message, error.status === CONFLICT);
        this.form.ariaBusy = null;
      }
    }

    complain(reason, isWarning = false) {
      Object.assign(this.form.querySelector("[role=alert]"), { textContent: reason, hidden: !reason });
      this.form.querySelector("[data-anyway]").hidden = !isWarning;
    }
  },
);
