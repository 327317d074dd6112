// Keeps a page current. Every page works without it.
import { morph } from "./morph.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 8000;
const connection = document.getElementById("connection");
let currentAt = new Date();

const parsed = async (response) =>
  new DOMParser().parseFromString(await response.text(), "text/html");

function sayLost(cause) {
  const age = `This page is as it was at ${currentAt.toLocaleTimeString()}.`;
  const words = cause ? `Connection lost. ${age} ${cause}` : "";
  if (connection.textContent !== words) connection.textContent = words;
}

async function refresh() {
  const address = location.pathname + location.search;
  const response = await fetch(address, {
    headers: { "X-Shown-Version": document.body.dataset.version },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 202) return; // The console is still reading the cluster.
  if (response.status !== 204) {
    const fresh = await parsed(response);
    const template = fresh.body.dataset.template;
    if (address !== location.pathname + location.search) return;
    if (!template) return sayLost("Reload it, and sign in again if you are asked to.");
    if (template === document.body.dataset.template) {
      morph(document.body, fresh.body);
    } else if (response.status >= 500 && document.body.dataset.template !== "loading.html") {
      return sayLost(fresh.getElementById("message").textContent);
    } else {
      return location.replace(address);
    }
  }
  currentAt = new Date();
  sayLost("");
}

async function poll() {
  if (document.body.dataset.version && !document.hidden) {
    await refresh().catch(() => sayLost("It keeps trying. Check that the console still runs."));
  }
  setTimeout(poll, POLL_MS);
}

setTimeout(poll, POLL_MS);
