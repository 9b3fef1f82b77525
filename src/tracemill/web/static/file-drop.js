// <file-drop data-to="ADDRESS"> uploads a file that is dropped on it or chosen in it, and then goes to that address.

import { send } from "./studio.js";

customElements.define(
  "file-drop",
  class extends HTMLElement {
    connectedCallback() {
      for (const kind of ["dragover", "dragleave", "drop"]) {
        this.addEventListener(kind, (event) => {
          event.preventDefault();
          this.classList.toggle("over", kind === "dragover");
          if (kind === "drop") this.upload(event.dataTransfer.files[0]);
        });
      }
      this.addEventListener("change", ({ target }) => this.upload(target.files[0]));
    }

    async upload(file) {
      if (!file) return;
      const address = `${this.dataset.to}?${new URLSearchParams({ file: file.name })}`;
      try {
        await send("PUT", address, file);
        document.documentElement.classList.add("working");
        location.assign(address);
      } catch (error) {
        Object.assign(this.querySelector("[role=alert]"), { textContent: error.message, hidden: false });
      }
    }
  },
);
