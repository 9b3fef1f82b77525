// Draws the card of one input of the builder: its fields, and its first rows under their roles.

import { isConstant, listed, put, same, titleOf } from "./builder-draft.js";

const FIXED = "\u0000fixed";
const NO_TIME = "1970-01-01 00:00";
const SHAPES = { events: "An event", steps: "Steps, each with a date", attributes: "Only case attributes" };
const DATE_ORDERS = [
  ["", "As the values show"],
  ["day-first", "Day first: 31/01/2024"],
  ["month-first", "Month first: 01/31/2024"],
  ["year-first", "Year first: 24-01-31"],
];
const SEPARATORS = [["", "Detected"], [",", "Comma"], [";", "Semicolon"], ["tab", "Tab"], ["|", "Bar"]];
const DECIMAL_MARKS = [["", "Detected"], [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]];

/** Makes an element, such as "p.notice.bad". Children that are text stay text. */
function element(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), { className: classes.join(" ") });
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return Object.assign(made, properties);
}

const notice = (text, tone = "warn") => element(`p.notice.${tone}`, {}, text);
const row = (...fields) => element("div.mapping", {}, fields);
const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);

function options(choices, current) {
  return choices.map(([value, label]) => element("option", { value, selected: value === current }, label ?? value));
}

export class Card {
  /** `builder` is the page's <log-builder>, and `seen` is what the server found in the input, once it has looked. */
  constructor(builder, input, seen) {
    Object.assign(this, { builder, input, seen, draft: builder.draft, setup: builder.setup });
    this.columns = seen?.columns ?? [];
  }

  draw() {
    const body = element("div.stack", {}, this.body());
    return element("section.card.input", { ariaLabel: titleOf(this.input) }, this.header(), body);
  }

  header() {
    const { input, seen, builder } = this;
    const count = `${seen?.has_more ? "over " : ""}${seen?.row_count?.toLocaleString("en")}`;
    const size = seen?.columns && `${count} ${seen.row_count === 1 ? "row" : "rows"}, ${seen.columns.length} columns`;
    const activity = input.events[0]?.sql?.match(/'([^']+)' as activity/i)?.[1];
    const chooser = element("input.unseen", {
      type: "file",
      onchange: ({ target }) => builder.replaceFile(input, target.files[0]),
    });
    const canReplace = input.table && !builder.isClosed(input) && !seen?.is_recording;
    const replace = element("label.button", {}, input.file ? "Replace" : "Use a file instead", chooser);
    const title = "Move up, so that its events come first among those of the same time";
    const up = button("↑", () => builder.moveUp(input), { title, ariaLabel: "Move up", className: "quiet" });
    const remove = button("Remove", () => builder.removeInput(input));
    return element(
      "header",
      {},
      element("h2", {}, titleOf(input), " ", element("small", {}, size ?? activity)),
      element("div.row", {}, this.draft.inputs.indexOf(input) > 0 && up, canReplace && replace, remove),
    );
  }

  body() {
    const { input, seen } = this;
    if (!input.table) return [...input.events, ...input.case_attributes].map((entry) => this.query(entry));
    if (this.builder.isClosed(input)) {
      return element("p.hint", {}, "This table holds desktop data, which only admins may open. It is kept as it is.");
    }
    if (!seen) return element("div.progress", {}, element("progress", {}), element("small", {}, "Reading the rows"));
    if (seen.is_recording) return this.recording();
    if (seen.problem) return [notice(seen.problem, "bad"), input.file ? this.reading() : this.retry()];
    const cautions = input.isGuessed ? seen.guess.cautions : [];
    return [
      [...(seen.notes ?? []), ...cautions].map((text) => notice(text)),
      this.shape(),
      input.shape === "events" ? this.event() : [row(this.caseFields()), input.shape === "steps" && this.steps()],
      input.events.length > 0 && this.times(),
      this.rows(),
      input.file && this.disclosure(input, "How the file is read", this.reading()),
    ];
  }

  select(label, choices, current, choose) {
    const known = choices.some(([value]) => value === current) ? choices : [...choices, [current]];
    const onchange = ({ target }) => this.change(() => choose(target.value));
    return element("label", {}, label, element("select", { ariaLabel: label, onchange }, options(known, current)));
  }

  /** A text is taken as it is typed. The card is not drawn again, since that would swallow the next click. */
  text(label, value, take, properties = {}, tag = "input") {
    const oninput = ({ target }) => {
      take(target.value);
      this.input.isGuessed = false;
      this.builder.changed();
    };
    return element("label", {}, label, element(tag, { value: value ?? "", oninput, ...properties }));
  }

  change(change) {
    this.draft.changeRoles(this.input, this.seen, change);
    this.input.isGuessed = false;
    this.builder.changed(this.input);
  }

  column(label, written, choose, none = "None", ...more) {
    const current = this.columns.find(({ name }) => same(name, written ?? ""))?.name ?? written ?? "";
    const choices = [["", none], ...this.columns.map(({ name }) => [name]), ...more];
    if (!choices.some(([value]) => value === current)) choices.push([current, `${current} (missing)`]);
    return this.select(label, choices, current, choose);
  }

  columnOrText(label, entry, role, none) {
    const isFixed = isConstant(entry[role]);
    const choose = (column) => put(entry, role, column === FIXED ? { value: "" } : column);
    return [
      this.column(label, isFixed ? FIXED : entry[role], choose, none, [FIXED, "The same for all rows…"]),
      isFixed && this.text(`${label}'s name`, entry[role].value, (value) => (entry[role].value = value)),
    ];
  }

  moment(entry, role, label) {
    const [day, clock] = listed(entry[role]);
    const set = (...columns) => this.draft.setTime(entry, role, columns[0] ? columns.filter(Boolean) : [], this.seen);
    const choose = (column) => (column === FIXED ? (entry.time = { value: NO_TIME }) : set(column, clock));
    const clockLabel = role === "time" ? "Time of day" : "Start's time of day";
    const choices = role === "time" ? ["Choose a column", [FIXED, "None: keep the order of the rows"]] : ["None"];
    return [
      this.column(label, isConstant(entry[role]) ? FIXED : day, choose, ...choices),
      day && this.column(clockLabel, clock, (column) => set(day, column), "In that column"),
    ];
  }

  shape() {
    const { input, seen, builder } = this;
    const name = `shape-${this.draft.inputs.indexOf(input)}`;
    const labels = Object.entries(SHAPES).map(([shape, label]) => {
      const onchange = () => {
        this.draft.setShape(input, shape, seen);
        input.isGuessed = false;
        builder.changed(input);
      };
      const radio = element("input", { type: "radio", name, checked: shape === input.shape, onchange });
      return element("label", {}, radio, label);
    });
    const choice = element("fieldset.choice", { ariaLabel: "Each row holds" }, labels);
    return element("div.row", {}, element("span.hint", {}, "Each row holds"), choice);
  }

  caseFields() {
    const columns = this.input.case;
    const set = (position) => (column) =>
      this.draft.setCase(this.input, columns.toSpliced(position, 1, column).filter(Boolean));
    return [
      this.column("Case", columns[0], set(0), "Choose a column"),
      columns.map((_, n) => this.column("Together with", columns[n + 1], set(n + 1), "Nothing")),
    ];
  }

  event() {
    const [entry] = this.input.events;
    return [
      row(this.caseFields(), this.columnOrText("Activity", entry, "activity", "Choose a column")),
      row(this.moment(entry, "time", "Time"), this.moment(entry, "start", "Start")),
      row(this.details(entry)),
    ];
  }

  details(entry) {
    const [first, ...others] = listed(entry.order);
    const where = { placeholder: "All rows", title: "An SQL condition, such as status <> 'test'" };
    return [
      this.columnOrText("Resource", entry, "resource", "None"),
      this.column("Lifecycle", entry.lifecycle, (column) => put(entry, "lifecycle", column)),
      this.column("Order of ties", first, (c) => put(entry, "order", c && [c, ...others]), "Row order"),
      this.text("Only rows where", entry.where, (text) => put(entry, "where", text.trim()), where, "textarea"),
    ];
  }

  steps() {
    const { input, draft } = this;
    const steps = input.events.map((entry, n) => {
      const action = (text, title, disabled, act) =>
        button(text, () => this.change(act), { title, ariaLabel: title, disabled, className: "quiet" });
      const name = isConstant(entry.activity)
        ? this.text("Step", entry.activity.value, (value) => (entry.activity.value = value))
        : this.column("Activity", entry.activity, (column) => put(entry, "activity", column), "Choose a column");
      const actions = [
        action("↑", "Move this step up", n === 0, () => draft.swap(input, n, n - 1)),
        action("✕", "Remove this step", input.events.length === 1, () => input.events.splice(n, 1)),
      ];
      const more = row(this.moment(entry, "start", "Start"), this.details(entry));
      const fields = [row(name, this.moment(entry, "time", "Time")), element("div.row", {}, actions)];
      return element("li", {}, fields, this.disclosure(entry, "Start, resource and condition", more));
    });
    const add = () => this.change(() => draft.addEntry(input, { activity: { value: "" } }));
    const hint = element("small", {}, "Steps at the same time keep this order.");
    return [element("ol.steps", {}, steps), element("div.row", {}, button("Add a step", add), hint)];
  }

  zones() {
    return this.setup.zones.map((zone) => [zone]);
  }

  times() {
    const { input, draft } = this;
    const shared = (label, key, choices) =>
      this.select(label, choices, input.events[0][key] ?? "", (value) => draft.setShared(input, key, value));
    const usual = input.file ? (input.file.timezone ?? this.setup.zone) : "The table's own zone";
    const unreadable = [["", "Stops the run"], ["reject", "Leaves its row out"]];
    return element(
      "div.mapping.wide",
      {},
      shared("Times without a zone are in", "timezone", [["", usual], ...this.zones()]),
      shared("Order of dates", "date_order", DATE_ORDERS),
      shared("A time that cannot be read", "unreadable_times", unreadable),
    );
  }

  rows() {
    const head = element("tr", {}, this.columns.map(({ name }) => this.heading(name)));
    const kinds = this.columns.map(({ name }) => {
      if (this.draft.rolesOf(this.input, name).length) return "td.mapped";
      return this.draft.useOf(this.input, name).use ? "td" : "td.unused";
    });
    const cells = (values) => values.map((value, n) => element(kinds[n], { title: value }, value));
    const rows = this.seen.rows.map((values) => element("tr", {}, cells(values)));
    const table = element("table", {}, element("thead", {}, head), element("tbody", {}, rows));
    return element("div.scroll.rows", { tabIndex: 0, role: "group", ariaLabel: "The first rows" }, table);
  }

  heading(column) {
    const { input, draft } = this;
    const roles = draft.rolesOf(input, column);
    const { use, name } = draft.useOf(input, column);
    const uses = [...(input.events.length ? [["event", "Event attribute"]] : []), ["case", "Case attribute"]];
    const onchange = ({ target }) => this.change(() => draft.setUse(input, column, target.value));
    const choices = options([...uses, ["", "Left out"]], use);
    const type = input.file?.types?.[column];
    const number = !roles.length && use && input.file && this.numberType(column);
    const toggle = ({ target }) => this.change(() => draft.setType(input, column, target.checked ? number : null));
    const checkbox = element("input", { type: "checkbox", checked: Boolean(type), onchange: toggle });
    return element(
      "th",
      {},
      element("b", {}, column, name && !same(name, column) && element("small", {}, ` as ${name}`)),
      element(
        "div.row",
        {},
        roles.map((role) => element("span.badge.busy", {}, role)),
        (!roles.length || use) && element("select", { ariaLabel: `Use of ${column}`, onchange }, choices),
        number && element("label", { title: "Numbers can be summed and compared" }, checkbox, "Number"),
      ),
    );
  }

  /** Gives the type that a column would have as a number, if its first cells could be numbers. */
  numberType(column) {
    const position = this.columns.findIndex(({ name }) => name === column);
    const cells = this.seen.rows.map((values) => values[position].trim()).filter(Boolean);
    const couldBe = cells.length > 0 && cells.every((cell) => /^[-+]?\d[\d.,' ]*$/.test(cell));
    return this.input.file.types?.[column] ?? this.seen.numbers.types?.[column] ?? (couldBe && "double");
  }

  reading() {
    const { input, seen, builder } = this;
    const { file } = input;
    const set = (key) => (value) => {
      put(file, key, value);
      builder.readAgain(input);
    };
    const isText = !/\.(xlsx|parquet|xes)(\.gz)?$/i.test(file.from);
    const isDelimited = /\.(csv|tsv|txt)(\.gz)?$/i.test(file.from);
    const sheets = (seen.sheets ?? []).map((sheet) => [sheet]);
    const onchange = ({ target }) => set("header_line")(target.valueAsNumber || null);
    const line = element("input", { type: "number", min: 1, placeholder: "Detected", onchange });
    line.value = file.header_line ?? "";
    const likely = this.setup.encodings.find(([encoding]) => encoding === seen.likely_encoding);
    const readAsLikely = likely && button(`Read it as ${likely[1]}`, () => set("encoding")(likely[0]));
    return element(
      "div.stack",
      {},
      likely && element("div.row", {}, Object.assign(readAsLikely, { className: "primary" })),
      row(
        isText && this.select("Encoding", this.setup.encodings, file.encoding ?? "utf-8", set("encoding")),
        isDelimited && this.select("Separator", SEPARATORS, file.delimiter ?? "", set("delimiter")),
        this.select("Decimal mark", DECIMAL_MARKS, file.decimal ?? "", set("decimal")),
        sheets.length > 0 && this.select("Sheet", sheets, file.sheet ?? sheets[0][0], set("sheet")),
        (isDelimited || sheets.length > 0) && element("label", {}, "Line of the header", line),
      ),
    );
  }

  retry() {
    return element("div.row", {}, button("Try again", () => this.builder.look(this.input)));
  }

  query(entry) {
    const columns = this.input.events.length ? "case_id, activity and time" : "case_id";
    const label = `A DuckDB query that gives ${columns}. Other columns become attributes.`;
    const rows = Math.min(14, entry.sql.split("\n").length + 2);
    const looks = { className: "code", rows, spellcheck: false, wrap: "off" };
    return this.text(label, entry.sql, (sql) => (entry.sql = sql), looks, "textarea");
  }

  recording() {
    const { input, setup } = this;
    const what = "This file records desktop work, so it goes into task mining and not into an event log.";
    if (!setup.is_admin) return notice(`${what} Only an admin can load it there. Remove it here.`);
    const choices = (input.choices ??= { timezone: setup.zone, date_order: "" });
    const choose = (key) => (value) => (choices[key] = value);
    const load = () => this.builder.loadRecording(input);
    return [
      element("p", {}, what, " People are stored as pseudonyms, and viewers see only totals of several people."),
      element("p.hint", {}, "To leave out applications or sites, set up the pipeline with its privacy rules instead."),
      row(
        this.select("Times without a zone are in", this.zones(), choices.timezone, choose("timezone")),
        this.select("Order of dates", DATE_ORDERS, choices.date_order, choose("date_order")),
      ),
      element("div.row", {}, button("Load the recording", load, { className: "primary" })),
    ];
  }

  /** `owner` is what the part belongs to. It stays open while the card is drawn again. */
  disclosure(owner, summary, content) {
    const { opened } = this.builder;
    const ontoggle = ({ target }) => (target.open ? opened.add(owner) : opened.delete(owner));
    return element("details", { open: opened.has(owner), ontoggle }, element("summary", {}, summary), content);
  }
}
