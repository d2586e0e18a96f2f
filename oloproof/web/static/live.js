// Keeps a page current while it is left open, and says so plainly whenever it cannot.
const EVERY_MS = Number(document.currentScript.dataset.everyMs ?? 20000);
const PATIENCE_MS = 30000;
const CONTROLS = "a, button, summary";

const warning = Object.assign(document.createElement("p"), { className: "outdated unsure", hidden: true, role: "alert" });
document.body.append(warning);
let served = document.querySelector("main").cloneNode(true);
let currentAt = new Date();
let isAsking = false;

// Replacing the page now would lose what someone has typed, ticked, opened or selected.
const isInUse = (shown) =>
  shown.querySelector(":is(input:not([type=checkbox]), select, textarea):focus, input:checked, details[open] form") ||
  document.querySelector("dialog[open]") ||
  !getSelection().isCollapsed;

function warn(cause) {
  warning.hidden = !cause;
  const words = cause ? `${cause} This page is as of ${currentAt.toLocaleTimeString()}.` : "";
  if (warning.textContent !== words) warning.textContent = words;
}

function replace(shown, fresh) {
  const focused = shown.querySelector(`:is(${CONTROLS}):focus`);
  const scrolled = [...shown.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  served = fresh.cloneNode(true);
  shown.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((table, place) => (table.scrollLeft = scrolled[place] ?? 0));
  const isSame = (control) => (focused.href ? control.href === focused.href : control.isEqualNode(focused));
  if (focused) [...fresh.querySelectorAll(CONTROLS)].find(isSame)?.focus({ preventScroll: true });
}

async function update() {
  const reply = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.type === "opaqueredirect") return warn("You are signed out. Reload to sign in.");
  if (!reply.ok) return warn(`The server answers with error ${reply.status}.`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const shown = document.querySelector("main"), fresh = page.querySelector("main");
  if (!fresh.isEqualNode(served)) {
    if (isInUse(shown)) return warn("Something has changed. Reload to see it.");
    replace(shown, fresh);
  }
  currentAt = new Date();
  warn(null);
  if (!page.querySelector('script[src$="/live.js"]')) clearInterval(timer);
}

async function refresh() {
  if (document.hidden || isAsking) return;
  isAsking = true;
  await update().catch(() => warn("The server does not answer."));
  isAsking = false;
}

const timer = setInterval(refresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
