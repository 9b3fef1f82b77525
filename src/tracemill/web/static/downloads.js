// Fetches each <a download> itself, since a browser says nothing on the page when a download is refused.
// A link with data-with-form also sends its form's fields as they are at that moment.

import { toast } from "./messages.js";
import { fetched, showingWork } from "./requests.js";

export async function saveFile(reply, name) {
  const href = URL.createObjectURL(await reply.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function addressOf(link) {
  const address = new URL(link.href);
  if (link.matches("[data-with-form]")) {
    for (const [name, value] of new FormData(link.closest("form"))) address.searchParams.set(name, value);
  }
  return address;
}

async function download(link) {
  const reply = await fetched(addressOf(link));
  const named = reply.headers.get("Content-Disposition")?.match(/filename\*=utf-8''(.*)/)?.[1];
  await saveFile(reply, named ? decodeURIComponent(named) : link.download || link.pathname.split("/").at(-1));
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[download][href^='/']");
  if (!link) return;
  event.preventDefault();
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  await showingWork(() => download(link)).catch((error) => toast(`The download failed. ${error.message}`, "bad"));
  link.ariaBusy = null;
});
