// Fetches the page again every few seconds, and swaps in the parts marked data-live.
(() => {
  "use strict";
  const PAUSE = 5000;
  const REST_FACTOR = 10; // a page that is slow to make is asked for less often
  const live = document.getElementById("live");
  const warning = document.getElementById("out-of-date");

  function inUse(part) {
    const selection = getSelection();
    const selected = !selection.isCollapsed && selection.containsNode(part, true);
    const pointedAt = part.matches(":hover") && part.querySelector("a, button");
    return selected || pointedAt || part.contains(document.activeElement);
  }

  // Of a part in use, only the live parts within it change: so figures move on, but no row
  // slides under the pointer, and focus stays where it is.
  function update(page) {
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (!fresh || !part.isConnected || inUse(part) || part.isEqualNode(fresh)) continue;
      part.replaceWith(fresh);
    }
    document.dispatchEvent(new Event("refreshed"));
  }

  async function refresh() {
    const response = await fetch(location.href, {
      headers: { "X-Refresh": "1" },
      signal: AbortSignal.timeout(120000),
    });
    if (response.redirected) return "You are signed out. Reload the page to sign in again.";
    if (response.status === 404) return "This experiment has been deleted.";
    if (!response.ok) throw Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (document.getElementById("welcome") && !page.getElementById("welcome")) location.reload();
    update(page);
    return "";
  }

  async function tick() {
    const started = performance.now();
    if (live.checked && !document.hidden) {
      const trouble = await refresh().catch(
        () => "Highdraw is not answering, so these figures may be out of date. Still trying…",
      );
      if (warning.textContent !== trouble) warning.textContent = trouble;
      warning.hidden = !trouble;
    }
    const rest = Math.min(REST_FACTOR * (performance.now() - started), 60000);
    setTimeout(tick, Math.max(PAUSE, rest));
  }

  setTimeout(tick, document.querySelector("[data-pending]") ? 0 : PAUSE);
})();
