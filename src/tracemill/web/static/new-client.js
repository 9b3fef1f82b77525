// Adds a client, and shows its secret. The secret is only ever in this answer, so the page is not loaded again.

import { fields, send, show } from "./studio.js";

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id !== "new-client") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const innerHTML = await (await send("POST", form.action, fields(form))).text();
    form.reset();
    await show();
    Object.assign(document.getElementById("credentials"), { innerHTML, hidden: false }).focus();
  } catch (error) {
    Object.assign(form.querySelector("[role=alert]"), { textContent: error.message, hidden: false });
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("click", ({ target }) => {
  const download = target.dataset.saveAs;
  if (!download) return;
  const file = new Blob([document.querySelector("#credentials pre").textContent], { type: "application/yaml" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
});
