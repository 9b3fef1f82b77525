// <log-builder> edits the draft of an event log, keeps its preview up to date, and saves it.
// The draft is kept for the browser's tab, so that a reload or a new sign-in loses nothing.

import { Card } from "./builder-card.js";
import { Draft, identifier, put, same, stemOf, titleOf } from "./builder-draft.js";
import { upload } from "./file-drop.js";
import { send, toast } from "./studio.js";

const PAUSE_MILLISECONDS = 500;
const CONTROLS = "input, select, textarea, button";

customElements.define(
  "log-builder",
  class extends HTMLElement {
    /** What the server found in each input. */
    seen = new Map();
    cards = new Map();
    opened = new WeakSet();
    /** Inputs are read one at a time, so that each is guessed to fit those before it. */
    reading = Promise.resolve();
    turns = new WeakMap();
    unread = 0;
    version = 0;

    connectedCallback() {
      this.setup = JSON.parse(this.dataset.setup);
      this.form = this.querySelector("form");
      this.preview = this.querySelector("#preview");
      this.draft = new Draft(this.setup.draft, this.setup.reserved);
      const { files, tables } = this.setup.begin_with;
      const kept = files.length || tables.length ? null : sessionStorage.getItem(location.pathname);
      if (kept) Object.assign(this.draft, JSON.parse(kept));
      this.querySelector("[data-discard]").hidden = !kept;
      this.form.elements.name.value = this.draft.name;
      for (const input of this.draft.inputs) this.look(input);
      this.add(files, tables);
      history.replaceState(null, "", location.pathname);
      this.listen();
      this.refresh();
    }

    listen() {
      const picker = this.querySelector("#table");
      picker?.addEventListener("change", () => {
        this.add([], [picker.value]);
        picker.value = "";
      });
      this.addEventListener("uploaded", ({ detail }) => this.add(detail, []));
      this.form.elements.name.addEventListener("input", ({ target }) => {
        this.draft.name = target.value;
        this.remember();
      });
      this.form.addEventListener("submit", (event) => {
        event.preventDefault();
        this.save();
      });
      this.addEventListener("click", ({ target }) => {
        const { dataset } = target;
        if ("discard" in dataset && confirm("Discard what you have changed here?")) this.leave(location.pathname);
        if ("addQuery" in dataset) this.addQuery();
        if ("widen" in dataset) {
          target.ariaPressed = String(this.classList.toggle("wide"));
          this.querySelector("[data-zoom=fit]")?.click();
        }
        if ("retry" in dataset) this.refresh();
        if (dataset.section) this.follow(dataset);
      });
    }

    /** Does what a button in the preview offers: it sets a key of an input's entries, or shows the input. */
    follow({ section, position, key, value }) {
      const { input } = this.draft.entries(section)[position] ?? {};
      if (!input) return;
      if (!key) return this.cards.get(input).scrollIntoView({ behavior: "smooth" });
      this.draft.setShared(input, key, value);
      this.changed(input);
    }

    add(files, tables) {
      // The first inputs come in no chosen order, so the one that holds the cases may move to the top.
      const mayLead = !this.draft.inputs.length;
      const added = [...files.map((from) => ({ table: from, file: { from } })), ...tables.map((table) => ({ table }))];
      for (const input of added) this.begin(this.draft.add({ ...input, fit: "guess", mayLead }));
    }

    /** Puts the input first, and guesses the others again to fit it, unless the user has changed one of them. */
    lead(input) {
      const { inputs } = this.draft;
      const isUntouched = inputs.every((other) => other.mayLead && (other.isGuessed || other.fit === "guess"));
      if (input.hasLed || input === inputs[0] || !isUntouched) return;
      if (this.draft.name === this.suggestedName(inputs[0])) this.suggestName(input);
      inputs.unshift(...inputs.splice(inputs.indexOf(input), 1));
      input.hasLed = true;
      for (const other of inputs.slice(1)) {
        Object.assign(other, { events: [], case_attributes: [], case: [], fit: "guess" });
        this.look(other);
      }
      this.arrange();
    }

    moveUp(input) {
      this.draft.moveUp(input);
      this.arrange();
      for (const other of this.draft.inputs) this.draw(other);
      this.changed();
    }

    arrange() {
      this.querySelector("#inputs").append(...this.draft.inputs.map((input) => this.cards.get(input)));
    }

    addQuery() {
      const sql = "select id as case_id, 'Create order' as activity, created_at as time\nfrom pipeline.orders";
      this.changed(this.draft.add({ events: [this.draft.ranked({ sql })] }));
    }

    begin(input) {
      if (!this.draft.name) this.suggestName(input);
      this.look(input);
      this.changed();
    }

    suggestName(input) {
      this.form.elements.name.value = this.draft.name = this.suggestedName(input);
    }

    suggestedName(input) {
      const name = identifier(stemOf(input).slice(0, 50)) || "log";
      return this.setup.taken_names.some((taken) => same(taken, name)) ? `${name}_log` : name;
    }

    removeInput(input) {
      this.draft.inputs.splice(this.draft.inputs.indexOf(input), 1);
      this.cards.get(input).remove();
      if (this.draft.inputs.length) this.draw(this.draft.inputs[0]);
      this.changed();
    }

    async replaceFile(input, chosen) {
      try {
        if (!chosen) return;
        const file = await upload(`${this.dataset.address}/files`, chosen);
        const [table, old] = [input.file ? input.table : file, input.table];
        const { encoding, delimiter, header_line, sheet, ...kept } = input.file ?? {};
        for (const other of this.draft.inputs.filter((other) => other.table === old)) {
          Object.assign(other, { table, file: { ...kept, from: file } });
          for (const entry of [...other.events, ...other.case_attributes]) entry.table = table;
          this.readAgain(other);
        }
      } catch (error) {
        toast(error.message, "bad");
      }
    }

    readAgain(input) {
      input.fit = input.shape ? "keep" : "guess";
      // What was offered as a number and is kept as text stays text.
      const offered = Object.keys(this.seen.get(input)?.numbers?.types ?? {});
      input.texts = [...(input.texts ?? []), ...offered].filter((column) => !input.file.types?.[column]);
      this.look(input);
      this.changed();
    }

    isClosed({ table, file }) {
      return !file && this.setup.closed.some((pipeline) => same(pipeline, table.split(".")[0]));
    }

    /** Asks the server for the input's rows, and fits its mapping to them if `input.fit` says so. */
    look(input) {
      this.seen.delete(input);
      this.draw(input);
      if (!input.table || this.isClosed(input)) return;
      this.unread++;
      const turn = (this.reading = this.reading.then(async () => {
        // A later request for this input has overtaken this one.
        if (this.turns.get(input) !== turn) return void this.unread--;
        const asked = input.file ? { file: input.file } : { table: input.table };
        const seen = await send("POST", `${this.dataset.address}/rows`, {
          ...asked,
          neighbours: this.draft.neighbours(input, this.seen),
        })
          .then((reply) => reply.json())
          .catch((error) => ({ problem: error.message }));
        this.unread--;
        if (input.fit === "guess" && seen.guess?.holds_the_cases) this.lead(input);
        this.seen.set(input, seen);
        if (seen.columns && input.fit) this.fit(input, seen);
        this.draw(input);
        this.refresh();
      }));
      this.turns.set(input, turn);
    }

    fit(input, seen) {
      if (input.file) put(input.file, "sheet", seen.sheet);
      if (input.fit === "guess") this.draft.takeGuess(input, seen);
      else if (seen.notes) {
        const gone = this.draft.refit(input, seen);
        if (gone.length) seen.notes.push(`The log loses these attributes, which the file lacks: ${gone.join(", ")}.`);
      }
      Object.assign(input, { isGuessed: input.fit === "guess", fit: null });
      this.remember();
    }

    draw(input) {
      if (!this.draft.inputs.includes(input)) return;
      const [old, card] = [this.cards.get(input), new Card(this, input, this.seen.get(input)).draw()];
      const focused = old ? [...old.querySelectorAll(CONTROLS)].indexOf(document.activeElement) : -1;
      const { scrollLeft = 0, scrollTop = 0 } = old?.querySelector(".rows") ?? {};
      if (old) old.replaceWith(card);
      else this.querySelector("#inputs").append(card);
      card.querySelector(".rows")?.scrollTo(scrollLeft, scrollTop);
      card.querySelectorAll(CONTROLS)[focused]?.focus({ preventScroll: true });
      this.cards.set(input, card);
    }

    changed(input) {
      if (input) this.draw(input);
      // Inputs that read the same file share how it is read.
      for (const other of this.draft.inputs) if (input?.file && other.table === input.table) other.file = input.file;
      this.remember();
      this.refresh();
    }

    remember() {
      sessionStorage.setItem(location.pathname, JSON.stringify(this.draft));
      this.querySelector("[data-discard]").hidden = false;
    }

    leave(address) {
      sessionStorage.removeItem(location.pathname);
      location.assign(address);
    }

    /** Marks the preview as outdated, and fetches a new one once the user pauses. */
    refresh() {
      const { inputs } = this.draft;
      this.version++;
      this.classList.toggle("blank", !inputs.length);
      this.classList.toggle("recording", inputs.length > 0 && inputs.every((i) => this.seen.get(i)?.is_recording));
      this.preview.ariaBusy = "true";
      this.form.querySelector("[role=alert]").hidden = true;
      clearTimeout(this.pause);
      if (inputs.length && !this.unread) this.pause = setTimeout(() => this.fetchPreview(), PAUSE_MILLISECONDS);
    }

    unusable() {
      const input = this.draft.inputs.find(({ fit }) => fit);
      return input && `${titleOf(input)} cannot be used yet. Its card says why.`;
    }

    async fetchPreview() {
      // Each preview is a process on the server, so only one is asked for at a time.
      if (this.isPreviewing) return;
      const version = this.version;
      let content;
      this.isPreviewing = true;
      try {
        if (this.unusable()) throw new Error(this.unusable());
        const reply = await send("POST", `${this.dataset.address}/preview`, this.draft.body());
        content = document.createRange().createContextualFragment(await reply.text());
      } catch (error) {
        content = this.querySelector("template").content.cloneNode(true);
        content.querySelector("p").textContent = error.message;
        content.querySelector(".row").hidden = Boolean(this.unusable());
      }
      this.isPreviewing = false;
      if (version !== this.version) return this.refresh();
      this.preview.replaceChildren(content);
      this.preview.ariaBusy = null;
    }

    async save() {
      if (this.form.ariaBusy) return;
      this.form.ariaBusy = "true";
      try {
        while (this.unread) await this.reading;
        if (this.unusable()) throw new Error(this.unusable());
        const reply = await send("PUT", `${this.dataset.address}/logs`, this.draft.body());
        this.leave((await reply.json()).next);
      } catch (error) {
        Object.assign(this.form.querySelector("[role=alert]"), { textContent: error.message, hidden: false });
        this.form.ariaBusy = null;
      }
    }

    async loadRecording(input) {
      const query = new URLSearchParams({ file: input.file.from, encoding: input.file.encoding ?? "utf-8" });
      try {
        const reply = await send("POST", `${this.dataset.recordings}?${query}`, input.choices);
        this.removeInput(input);
        if (this.draft.inputs.length) toast(`${titleOf(input)} is being loaded into task mining.`);
        else this.leave(reply.headers.get("Location"));
      } catch (error) {
        toast(error.message, "bad");
      }
    }
  },
);
