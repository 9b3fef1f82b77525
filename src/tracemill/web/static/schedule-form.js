// <schedule-form> shows the fields of the chosen kind of schedule, and what the schedule would mean.

import { fields, send, serverNow } from "./studio.js";

customElements.define(
  "schedule-form",
  class extends HTMLElement {
    connectedCallback() {
      this.form = this.querySelector("form");
      this.showFields();
      this.addEventListener("input", this.onInput);
      this.timer = setInterval(() => this.nextTimeHasPassed() && this.showOutlook(), 2000);
    }

    disconnectedCallback() {
      clearInterval(this.timer);
    }

    nextTimeHasPassed() {
      return Date.parse(this.querySelector(".next-times time")?.dateTime) < serverNow();
    }

    showFields() {
      for (const part of this.querySelectorAll("[data-for]")) {
        part.hidden = !part.dataset.for.includes(this.form.elements.kind.value);
        // A half-typed time that nobody sees must not hold the form back.
        for (const input of part.querySelectorAll("input")) input.disabled = part.hidden;
      }
    }

    onInput() {
      this.showFields();
      this.querySelector(".unsaved").hidden = false;
      this.querySelector("[role=alert]").hidden = true;
      this.showOutlook();
    }

    async showOutlook() {
      this.asking?.abort();
      this.asking = new AbortController();
      const outlook = this.querySelector(".outlook");
      try {
        const reply = await send("POST", this.dataset.outlook, fields(this.form), this.asking.signal);
        outlook.innerHTML = await reply.text();
      } catch (error) {
        if (error.name !== "AbortError") outlook.textContent = error.message;
      }
    }
  },
);
