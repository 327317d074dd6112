// Has the console check the form as it is filled in, and again when the cluster changes.
import { morph } from "./morph.js";

const PAUSE_MS = 150;
const POLL_MS = 1000;
const TIMEOUT_MS = 8000;
const byId = (id) => document.getElementById(id);
let pending = new AbortController();
let timer;
let isChecked = true;

async function check(signal) {
  const response = await fetch(location.href, {
    method: "POST",
    body: new URLSearchParams(new FormData(byId("draft"))),
    headers: isChecked ? { "X-Shown-Version": byId("draft").dataset.version } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
  });
  if (response.status === 204) return "";
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("draft")) {
    const otherwise = `The answer was ${response.status}. If your login has ended, sign in in another tab.`;
    return fresh.getElementById("message")?.textContent ?? otherwise;
  }
  signal.throwIfAborted();
  morph(byId("main"), fresh.getElementById("main"));
  isChecked = true;
  return "";
}

function checkAfter(delay) {
  clearTimeout(timer);
  pending.abort();
  const { signal } = (pending = new AbortController());
  timer = setTimeout(async () => {
    const fault = await check(signal).catch(() => "Connection lost. Check that the console still runs.");
    if (signal.aborted) return;
    const words = fault && `${fault} What you type is kept, and is checked as soon as it can be.`;
    if (byId("connection").textContent !== words) byId("connection").textContent = words;
    byId("file").hidden = Boolean(fault) && !isChecked;
    checkAfter(POLL_MS);
  }, delay);
}

document.addEventListener("input", () => {
  isChecked = false;
  byId("copy")?.replaceChildren("Copy");
  byId("file").ariaBusy = "true"; // The next answer has no such attribute.
  checkAfter(PAUSE_MS);
});
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", async ({ target }) => {
  if (target.id !== "copy" || !isChecked) return;
  getSelection().selectAllChildren(byId("yaml"));
  await navigator.clipboard?.writeText(byId("yaml").textContent); // Over plain HTTP there is none.
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});
checkAfter(POLL_MS);
