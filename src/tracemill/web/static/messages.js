// Messages that float over a page: a toast goes by itself, and an offer stays until it is taken or withdrawn.

export function toast(text, tone = "") {
  const box = document.getElementById("toast");
  Object.assign(box, { textContent: text, className: tone, hidden: false });
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (box.hidden = true), tone === "bad" ? 15000 : 5000);
}

/** Shows a text with a button that calls `action`. There is at most one offer of each name. */
export function offer(name, text, label, action) {
  if (document.getElementById(`offer-${name}`)) return;
  const box = Object.assign(document.createElement("p"), { id: `offer-${name}`, textContent: text });
  box.append(Object.assign(document.createElement("button"), { textContent: label, onclick: action }));
  document.getElementById("offers")?.append(box);
}

export function withdraw(name) {
  document.getElementById(`offer-${name}`)?.remove();
}
