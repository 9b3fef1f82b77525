// The draft of an event log, as the builder edits it.
//
// It is a list of inputs. An input is a file, a table or a query, with the entries of `events` and `case_attributes`
// that read it. The entries are those of tracemill.yaml, so a key that no field shows is saved as it came.

const ROLES = ["activity", "time", "start", "resource", "lifecycle", "order"];
const SECTIONS = ["events", "case_attributes"];
const SHARED_BY_ENTRIES = ["timezone", "date_order", "unreadable_times"];

export const same = (left, right) => String(left).toLowerCase() === String(right).toLowerCase();
export const isConstant = (value) => value?.value !== undefined;
export const listed = (value) => (value == null || isConstant(value) ? [] : [value].flat().map(String));
export const identifier = (title) => title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("_") ?? "";
export const titleOf = (input) => input.file?.from.split("/").at(-1) ?? input.table ?? "SQL query";
/** Gives a file's name without its extension, or a table's without its pipeline. */
export const stemOf = (input) => (input.file ? titleOf(input).split(".")[0] : input.table.split(".").at(-1));

const single = (columns) => (columns.length > 1 ? columns : columns[0]);
const isNotNull = (column) => `"${column.replaceAll('"', '""')}" is not null`;
const isNumberType = (type) => /^(bigint|integer|double|decimal)/i.test(type);

/** Sets a key, or removes it if the value is empty. */
export function put(target, key, value) {
  if (value == null || value === "" || (typeof value === "object" && !Object.keys(value).length)) delete target[key];
  else target[key] = value;
}

/** Gives attributes as pairs of a name and a column, however they are written. */
function pairs(written) {
  const isMapping = written && typeof written === "object" && !Array.isArray(written);
  return isMapping ? Object.entries(written) : listed(written).map((column) => [column, column]);
}

function putPairs(target, key, named) {
  const isRenamed = named.some(([name, column]) => name !== column);
  put(target, key, isRenamed ? Object.fromEntries(named) : named.map(([name]) => name));
}

export class Draft {
  constructor(saved, reserved) {
    Object.assign(this, { name: saved.name, revision: saved.revision, reserved, inputs: [], ranks: 0 });
    for (const section of SECTIONS) {
      for (const entry of structuredClone(saved[section])) {
        const columns = listed(entry.case);
        const known = this.inputs.find((i) => i.table && i.table === entry.table && same(i.case, columns));
        const file = this.inputs.find((i) => i.table === entry.table)?.file ?? saved.files[entry.table];
        (known ?? this.add({ table: entry.table, file: file && { ...file }, case: columns }))[section].push(
          this.ranked(entry),
        );
      }
    }
    for (const input of this.inputs) {
      const [first, ...others] = input.events;
      input.shape = !first ? "attributes" : others.length || isConstant(first.activity) ? "steps" : "events";
    }
  }

  add(input) {
    this.inputs.push({ events: [], case_attributes: [], case: [], ...input });
    return this.inputs.at(-1);
  }

  /** The order of all entries decides between events of the same instant, so each remembers its place. */
  ranked(entry) {
    return { ...entry, rank: this.ranks++ };
  }

  /** Gives the entries of a section in their order, each with its input. */
  entries(section) {
    return this.inputs
      .flatMap((input) => input[section].map((entry) => ({ input, entry })))
      .filter(({ entry }) => section === "events" || !entry.table || entry.columns)
      .sort((left, right) => left.entry.rank - right.entry.rank);
  }

  /** Gives what the server takes. */
  body() {
    const body = { name: this.name, revision: this.revision, files: {} };
    for (const section of SECTIONS) {
      body[section] = this.entries(section).map(({ input, entry: { rank, ...entry } }) => {
        if (input.file) body.files[input.table] = input.file;
        return entry;
      });
    }
    return body;
  }

  /** Says what the other inputs have, which helps the server to guess this one. */
  neighbours(input, seen) {
    const first = this.inputs.find((other) => other !== input && other.case.length);
    const activities = this.entries("events").filter((found) => found.input !== input);
    return {
      table: first ? stemOf(first) : "",
      case: first?.case ?? [],
      columns: seen.get(first)?.columns?.map(({ name }) => name) ?? [],
      activities: activities.map(({ entry }) => entry.activity?.value).filter((value) => typeof value === "string"),
    };
  }

  takeGuess(input, seen) {
    Object.assign(input, { case: seen.guess.case, texts: [] });
    this.setShape(input, seen.guess.shape, seen);
    if (seen.date_order) this.setShared(input, "date_order", seen.date_order);
    this.fitTypes(input, seen);
  }

  /** Keeps the mapping for a file that has replaced another, as far as it has the same columns. */
  refit(input, seen) {
    const has = (column) => seen.columns.some(({ name }) => same(name, column));
    if (![...input.case, ...input.events.flatMap((entry) => listed(entry.time))].some(has)) {
      this.takeGuess(input, seen);
      return [];
    }
    const written = [...input.events.map((e) => e.attributes), ...input.case_attributes.map((e) => e.columns)];
    const gone = [...new Set(written.flatMap(pairs).map(([, column]) => column))].filter((column) => !has(column));
    for (const column of gone) this.setUse(input, column, "");
    this.fitTypes(input, seen);
    return gone;
  }

  fitTypes(input, seen) {
    if (!input.file) return;
    const has = ([column]) => seen.columns.some(({ name }) => same(name, column));
    // A ticked column stays a number even if it no longer looks like one. The preview then names the cell.
    const declared = Object.entries(input.file.types ?? {}).filter(
      (pair) => has(pair) && !(isNumberType(pair[1]) && seen.numbers.types?.[pair[0]]),
    );
    const isFree = ([name]) => !this.rolesOf(input, name).length && !input.texts?.includes(name);
    const numbers = Object.entries(seen.numbers.types ?? {}).filter(isFree);
    put(input.file, "types", Object.fromEntries([...numbers, ...declared]));
    put(input.file, "decimal", input.file.decimal ?? seen.numbers.decimal);
  }

  setShape(input, shape, seen) {
    const { event, steps } = structuredClone(seen.guess);
    const shared = SHARED_BY_ENTRIES.map((key) => [key, input.events[0]?.[key]]);
    const entries = { events: [event], steps: steps.length ? steps : [{ activity: { value: "" } }], attributes: [] };
    Object.assign(input, { shape, events: [], case_attributes: [] });
    for (const entry of entries[shape]) this.addEntry(input, entry);
    for (const [key, value] of shared) this.setShared(input, key, value);
    for (const { name } of seen.columns) if (!this.rolesOf(input, name).length) this.keep(input, name, seen);
  }

  addEntry(input, mapping) {
    const entry = this.ranked({ table: input.table, case: single(input.case), ...mapping });
    for (const key of [...SHARED_BY_ENTRIES, "attributes"]) put(entry, key, input.events[0]?.[key]);
    input.events.push(entry);
  }

  setShared(input, key, value) {
    for (const entry of input.events) put(entry, key, value);
  }

  setCase(input, columns) {
    input.case = columns;
    for (const entry of [...input.events, ...input.case_attributes]) put(entry, "case", single(columns));
  }

  setTime(entry, role, columns, seen) {
    const [before] = listed(entry[role]);
    const hasHappened = (column) => seen.columns.find(({ name }) => same(name, column))?.happened ?? isNotNull(column);
    const isDateFilled = before && [hasHappened(before), isNotNull(before)].includes(entry.where);
    // A step whose date is empty has not happened, so its condition follows its column.
    const follows = role === "time" && (before ? isDateFilled : isConstant(entry.activity));
    put(entry, role, single(columns));
    if (follows && (before || !entry.where)) put(entry, "where", columns[0] && hasHappened(columns[0]));
  }

  /** Moves an input above the one before it, and its entries with it. */
  moveUp(input) {
    const position = this.inputs.indexOf(input);
    const [above] = this.inputs.splice(position - 1, 1);
    this.inputs.splice(position, 0, above);
    for (const section of SECTIONS) {
      const entries = [...input[section], ...above[section]];
      const ranks = entries.map(({ rank }) => rank).sort((left, right) => left - right);
      entries.forEach((entry, n) => (entry.rank = ranks[n]));
    }
  }

  swap(input, position, other) {
    const [first, second] = [input.events[position], input.events[other]];
    [first.rank, second.rank] = [second.rank, first.rank];
    [input.events[position], input.events[other]] = [second, first];
  }

  /** Makes a change of roles. A column that loses its role becomes an attribute, so that none is dropped unasked. */
  changeRoles(input, seen, change) {
    const columns = (seen?.columns ?? []).map(({ name }) => [name, this.rolesOf(input, name).length > 0]);
    change();
    for (const [name, hadRole] of columns) {
      const hasRole = this.rolesOf(input, name).length > 0;
      if (hadRole && !hasRole) this.keep(input, name, seen);
      if (!hadRole && hasRole) {
        this.setUse(input, name, "");
        if (isNumberType(input.file?.types?.[name])) this.setType(input, name, null);
      }
    }
  }

  setType(input, column, type) {
    const types = { ...input.file.types };
    put(types, column, type);
    put(input.file, "types", types);
  }

  rolesOf(input, column) {
    const has = (value) => listed(value).some((name) => same(name, column));
    const roles = input.events.flatMap((entry) =>
      ROLES.filter((role) => has(entry[role])).map((role) => (role === "time" && entry.activity?.value) || role),
    );
    return [...new Set([...(has(input.case) ? ["case"] : []), ...roles])];
  }

  /** Tells whether a column is an attribute of the "event" or the "case", and under which name. */
  useOf(input, column) {
    const find = (written) => written.flatMap(pairs).find((pair) => same(pair[1], column))?.[0];
    const ofEvent = find(input.events.map((entry) => entry.attributes));
    const ofCase = find(input.case_attributes.map((entry) => entry.columns));
    return { use: ofEvent ? "event" : ofCase ? "case" : "", name: ofEvent ?? ofCase };
  }

  /** Makes a column an attribute: of the case if a case has one row, and otherwise of the row's events. */
  keep(input, column, seen) {
    if (this.useOf(input, column).use) return;
    const repeats = input.case.length === 1 && seen.columns.some((c) => same(c.name, input.case) && !c.is_unique);
    const ofEvent = input.shape === "events" || (input.shape === "steps" && repeats);
    this.setUse(input, column, ofEvent && !column.startsWith("case:") ? "event" : "case");
  }

  setUse(input, column, use) {
    const without = (written) => pairs(written).filter((pair) => !same(pair[1], column));
    for (const entry of input.events) putPairs(entry, "attributes", without(entry.attributes));
    for (const entry of input.case_attributes) putPairs(entry, "columns", without(entry.columns));
    if (!use) return;
    const added = [this.freeName(input, column, use), column];
    if (use === "event") {
      for (const entry of input.events) putPairs(entry, "attributes", [...pairs(entry.attributes), added]);
      return;
    }
    if (input.case_attributes.every((entry) => entry.where)) {
      input.case_attributes.push(this.ranked({ table: input.table, case: single(input.case) }));
    }
    const entry = input.case_attributes.find(({ where }) => !where);
    putPairs(entry, "columns", [...pairs(entry.columns), added]);
  }

  /** Gives the column's name, with its table's before it if the log or another table has that name already. */
  freeName(input, column, use) {
    const written =
      use === "case"
        ? this.inputs.flatMap((other) => other.case_attributes.map((entry) => entry.columns))
        : input.events.map((entry) => entry.attributes);
    const taken = [...this.reserved[use], ...written.flatMap(pairs).map(([name]) => name)];
    if (input !== this.inputs[0]) taken.push("id"); // It would pass for the id of the first table.
    const longer = `${identifier(stemOf(input)).slice(0, 20)}_${column}`.replace(/^_+/, "");
    let name = column;
    for (let n = 1; name.startsWith("__") || taken.some((other) => same(other, name)); n++) {
      name = n > 1 ? `${longer}_${n}` : longer;
    }
    return name;
  }
}
