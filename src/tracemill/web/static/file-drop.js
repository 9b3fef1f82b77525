// <file-drop data-to="ADDRESS"> uploads the files that are dropped on it or chosen in it.
// With data-then, it goes to that address with a parameter `file` for each. Without, it sends the event `uploaded`.

import { send } from "./studio.js";

const MAX_BYTES = 1e9;

/** Uploads a file, and gives the name by which the server knows it. */
export async function upload(address, file) {
  if (file.size > MAX_BYTES) {
    throw new Error(`${file.name} is over 1 GB. Compress it with gzip, or load it through a source of files.`);
  }
  const reply = await send("PUT", `${address}?${new URLSearchParams({ file: file.name })}`, file);
  return (await reply.json()).file;
}

customElements.define(
  "file-drop",
  class extends HTMLElement {
    connectedCallback() {
      for (const kind of ["dragover", "dragleave", "drop"]) {
        this.addEventListener(kind, (event) => {
          event.preventDefault();
          this.classList.toggle("over", kind === "dragover");
          if (kind === "drop") this.take([...event.dataTransfer.files]);
        });
      }
      this.addEventListener("change", ({ target }) => {
        if (target.type !== "file") return;
        this.take([...target.files]);
        target.value = ""; // Otherwise the same file could not be chosen again.
      });
    }

    async take(files) {
      const alert = this.querySelector("[role=alert]");
      const stored = [];
      alert.hidden = true;
      try {
        for (const file of files) stored.push(await upload(this.dataset.to, file));
        const query = new URLSearchParams(stored.map((file) => ["file", file]));
        if (stored.length && this.dataset.then) location.assign(`${this.dataset.then}?${query}`);
      } catch (error) {
        Object.assign(alert, { textContent: error.message, hidden: false });
      }
      if (!this.dataset.then) this.dispatchEvent(new CustomEvent("uploaded", { detail: stored, bubbles: true }));
    }
  },
);
