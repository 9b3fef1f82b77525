// Puts a label, task or business event into the fields of its form, and reads it from them.

const ATTRIBUTE_FIELDS = ["name", "column", "pattern"];
const ROW = { column: "ActiveWindow", operator: "contains", values: [] };
const BLANK = {
  value: "",
  row: ROW,
  group: { mode: "any", parts: [ROW] },
  attribute: { name: "", column: "ActiveWindow", pattern: "" },
};

// A browser changes the line ends of a field's text, so a field that was not edited gives back what was put in.
const original = new WeakMap();

const listOf = (part) => part.querySelector("[data-list]");
const fieldOf = (part, name) => part.querySelector(`[name=${name}]`);

function put(field, value) {
  if (field.type === "checkbox") {
    field.checked = value;
    return;
  }
  // An <input> drops line breaks.
  if (field.matches("input") && /[\r\n]/.test(value)) {
    const area = Object.assign(document.createElement("textarea"), { rows: 2 });
    for (const { name, value } of field.attributes) area.setAttribute(name, value);
    field.replaceWith(area);
    field = area;
  }
  field.value = value;
  original.set(field, { shown: field.value, value });
}

function take(field) {
  if (field.type === "checkbox") return field.checked;
  if (original.get(field)?.shown === field.value) return original.get(field).value;
  return field.matches("[data-field]") ? field.value.trim() : field.value;
}

function fillGroup(group, { mode, parts }) {
  put(fieldOf(group, "mode"), mode);
  for (const part of parts) addPart(group, part.parts ? "group" : "row", part);
}

/** Appends a value, row, group or attribute to the list of `holder`, and returns it. */
export function addPart(holder, kind, given = BLANK[kind]) {
  const template = holder.closest("rule-editor").querySelector(`[data-new=${kind}]`);
  const part = listOf(holder).appendChild(template.content.firstElementChild.cloneNode(true));
  if (kind === "value") put(fieldOf(part, "value"), given);
  else if (kind === "group") fillGroup(part, given);
  else if (kind === "attribute") for (const name of ATTRIBUTE_FIELDS) put(fieldOf(part, name), given[name]);
  else {
    for (const name of ["column", "operator"]) put(fieldOf(part, name), given[name]);
    for (const text of given.values.length ? given.values : [""]) addPart(part, "value", text);
  }
  return part;
}

/** Fills an empty form. */
export function fill(form, rule) {
  for (const field of form.querySelectorAll("[data-field]")) put(field, rule[field.name]);
  for (const group of form.querySelectorAll("[data-key]")) fillGroup(group, rule[group.dataset.key]);
  for (const one of rule.attributes ?? []) addPart(form.querySelector("[data-part=attributes]"), "attribute", one);
}

function condition(part) {
  const inner = [...listOf(part).children];
  if (part.dataset.part === "group") return { mode: take(fieldOf(part, "mode")), parts: inner.map(condition) };
  const values = inner.map((value) => take(fieldOf(value, "value"))).filter(Boolean);
  return { column: take(fieldOf(part, "column")), operator: take(fieldOf(part, "operator")), values };
}

export function read(form, section) {
  const rule = { section };
  for (const field of form.querySelectorAll("[data-field]")) rule[field.name] = take(field);
  for (const group of form.querySelectorAll("[data-key]")) rule[group.dataset.key] = condition(group);
  for (const part of form.querySelectorAll("[data-part=attribute]")) {
    (rule.attributes ??= []).push(Object.fromEntries(ATTRIBUTE_FIELDS.map((key) => [key, take(fieldOf(part, key))])));
  }
  return rule;
}
