// In a set-up form, <button data-try="/route"> tries the form's content without saving it, and shows the answer.
// Buttons with data-add and data-remove add and remove the rows of the form's [data-rows].

import { fields, send } from "./studio.js";

function tell(form, text, tone) {
  const status = form.querySelector("[role=status]");
  Object.assign(status, { textContent: text, className: `notice ${tone}`, hidden: !text });
  form.querySelector("[role=alert]").hidden = true;
}

async function tryForm(form, address) {
  if (form.ariaBusy || !form.reportValidity()) return;
  form.ariaBusy = "true";
  tell(form, "Trying…", "busy");
  try {
    const { message, warnings = [] } = await (await send("POST", address, fields(form))).json();
    tell(form, [message, ...warnings].filter(Boolean).join("\n"), warnings.length ? "warn" : "good");
  } catch (error) {
    tell(form, "", "");
    Object.assign(form.querySelector("[role=alert]"), { textContent: error.message, hidden: false });
  } finally {
    form.ariaBusy = null;
  }
}

function addRow(form) {
  const template = form.querySelector("template");
  const rows = form.querySelector("[data-rows]");
  rows.insertAdjacentHTML("beforeend", template.innerHTML.replaceAll("NUMBER", template.dataset.next++));
  rows.lastElementChild.querySelector("input").focus();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".setup-form button");
  if (button?.matches("[data-try]")) tryForm(button.form, button.dataset.try);
  else if (button?.matches("[data-add]")) addRow(button.form);
  else if (button?.matches("[data-remove]")) button.parentElement.remove();
});

// The answer of a trial says nothing about what is typed or saved after it.
for (const kind of ["input", "submit"]) {
  document.addEventListener(kind, ({ target }) => {
    const form = target.closest(".setup-form");
    if (form) form.querySelector("[role=status]").hidden = true;
  });
}
