// Keeps a page current while it is left open, unless someone is using one of its controls.
const EVERY_MS = Number(document.currentScript.dataset.everyMs ?? 20000);

const isInUse = (shown) =>
  shown.querySelector(":is(input, select, textarea, button):focus, input:checked, details[open] form") || !getSelection().isCollapsed;

async function refresh() {
  const shown = document.querySelector("main");
  if (document.hidden || isInUse(shown)) return;
  const reply = await fetch(location.href, { redirect: "error" }).catch(() => null);
  if (!reply?.ok) return;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html"), fresh = page.querySelector("main");
  if (!fresh || fresh.isEqualNode(shown) || isInUse(shown) || !shown.isConnected) return;
  const focused = shown.querySelector("a:focus")?.href;
  shown.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  if (!page.querySelector('script[src$="/live.js"]')) clearInterval(timer);
}

const timer = setInterval(refresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
