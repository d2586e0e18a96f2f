// Keeps a page current while it is left open, unless someone is using one of its controls.
const EVERY_MS = Number(document.currentScript.dataset.everyMs ?? 20000);

async function refresh() {
  const shown = document.querySelector("main");
  if (document.hidden || shown.contains(document.activeElement) || shown.querySelector("details[open] form")) return;
  const reply = await fetch(location.href, { redirect: "error" }).catch(() => null);
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  if (fresh && !fresh.isEqualNode(shown)) shown.replaceWith(fresh);
}

setInterval(refresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
