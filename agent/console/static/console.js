// Keeps a page current, and sends its small forms without leaving it. Every page works without it.
import { morph } from "./morph.js";

const POLL_MS = 1000;
const POLL_IN_TROUBLE_MS = 3000;
const TIMEOUT_MS = 8000;
const OUTCOME_MS = 10000;
const connection = document.getElementById("connection");
const outcome = document.getElementById("outcome");
const shown = document.body.dataset;
let currentAt = new Date();
let outcomeTimer;
let refreshing = false;

const address = () => location.pathname + location.search;
let shownAddress = address();

const parsed = async (response) =>
  new DOMParser().parseFromString(await response.text(), "text/html");

function sayLost(cause) {
  const age = `This page is as it was at ${currentAt.toLocaleTimeString()}.`;
  const words = cause ? `Connection lost. ${age} ${cause}` : "";
  if (connection.textContent !== words) connection.textContent = words;
}

async function update() {
  const asked = address();
  const response = await fetch(asked, {
    headers: { "X-Shown-Version": asked === shownAddress ? shown.version : "" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 202) return; // The console is still reading the cluster.
  if (response.status !== 204) {
    const fresh = await parsed(response);
    const template = fresh.body.dataset.template;
    if (asked !== address()) return update(); // The user has typed on.
    if (!template) return sayLost("Reload it, and sign in again if you are asked to.");
    if (template === shown.template) {
      morph(document.body, fresh.body);
      shownAddress = asked;
    } else if (response.status >= 500 && shown.template !== "loading.html") {
      return sayLost(fresh.getElementById("message").textContent);
    } else {
      return location.replace(asked);
    }
  }
  currentAt = new Date();
  sayLost("");
}

async function refresh() {
  if (refreshing || !shown.version || document.hidden) return;
  refreshing = true;
  await update().catch(() => sayLost("It keeps trying. Check that the console still runs."));
  refreshing = false;
}

async function poll() {
  await refresh();
  const inTrouble = connection.textContent || shown.template === "failure.html";
  setTimeout(poll, inTrouble ? POLL_IN_TROUBLE_MS : POLL_MS);
}

function filter(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `${form.action}?${new URLSearchParams(given)}`.replace(/\?$/, ""));
  refresh();
}

function sayOutcome(words, tone) {
  clearTimeout(outcomeTimer);
  outcome.textContent = words;
  outcome.className = tone;
  if (tone === "good") outcomeTimer = setTimeout(() => sayOutcome("", ""), OUTCOME_MS);
}

async function ask(form) {
  if (outcome.className === "busy") return;
  sayOutcome("Asking…", "busy");
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    const message = (await parsed(response)).getElementById("message").textContent;
    sayOutcome(message, response.ok ? "good" : "bad");
  } catch {
    sayOutcome("The console did not answer. Reload to see whether it was done.", "bad");
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-filters]")) filter(target.form);
});

document.addEventListener("click", (event) => {
  // A double click must not rotate twice.
  if (event.detail > 1 && event.target.closest("[data-ask] button")) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-filters], [data-ask]")) return;
  event.preventDefault();
  (form.matches("[data-ask]") ? ask : filter)(form);
});

outcome.addEventListener("click", () => outcome.className === "bad" && sayOutcome("", ""));
document.addEventListener("visibilitychange", refresh);
setTimeout(poll, POLL_MS);
