// Fetches the page again every few seconds, and brings the parts marked data-live up to date.
(() => {
  "use strict";
  const PAUSE = 5000;
  const PATIENCE = 7000; // before an answer is called late
  const REST_FACTOR = 10; // a page that is slow to make is asked for less often
  const live = document.getElementById("live");
  const warning = document.getElementById("out-of-date");
  let updatedAt = new Date();
  let dueAt = 0;

  // Changes only what differs, so that the focus and a selection stay where they are.
  function patch(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
    news.forEach((node, i) => (olds[i] ? patch(olds[i], node) : old.append(node)));
    for (const node of olds.slice(news.length)) node.remove();
  }

  // The server keeps these rows in this order, so that none slides away under the pointer.
  function rowsInUse() {
    const rows = document.getElementById("rows");
    const selection = getSelection();
    const selected = rows && !selection.isCollapsed && selection.containsNode(rows, true);
    const inUse = selected || rows?.matches(":hover, :focus-within");
    return inUse ? [...rows.children].map((row) => row.dataset.key).join(" ") : "";
  }

  const ask = (address, headers) => fetch(address, { headers, signal: AbortSignal.timeout(60000) });

  async function refresh() {
    const [started, rows] = [Date.now(), rowsInUse()];
    const response = await ask(location.href, { "X-Refresh": "1", "X-Rows": rows });
    if (response.redirected) return "You are signed out. Reload the page to sign in again.";
    if (response.status === 404) return "This experiment has been deleted.";
    if (!response.ok) return outOfDate();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (rowsInUse() && !rows) return refresh();
    if (document.getElementById("welcome") && !page.getElementById("welcome")) location.reload();
    document.dispatchEvent(new CustomEvent("fetched", { detail: page }));
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) patch(part, fresh);
    }
    document.dispatchEvent(new Event("refreshed"));
    updatedAt = new Date();
    dueAt = Date.now() + Math.min(REST_FACTOR * (Date.now() - started), 60000);
    return "";
  }

  const checkHealth = async () => ((await ask("/healthz")).ok ? "" : outOfDate());

  function outOfDate() {
    dueAt = 0;
    const today = updatedAt.toDateString() === new Date().toDateString();
    const time = today ? updatedAt.toLocaleTimeString() : updatedAt.toLocaleString();
    return `Highdraw is not answering. These figures were last updated at ${time}. Still trying…`;
  }

  function warn(trouble) {
    if (warning.textContent !== trouble) warning.textContent = trouble;
    warning.hidden = !trouble;
  }

  async function tick() {
    if (live.checked && !document.hidden) {
      const late = setTimeout(() => warn(outOfDate()), PATIENCE);
      const trouble = await (Date.now() < dueAt ? checkHealth() : refresh()).catch(outOfDate);
      clearTimeout(late);
      warn(trouble);
    }
    setTimeout(tick, PAUSE);
  }

  setTimeout(tick, document.querySelector("[data-pending]") ? 0 : PAUSE);
})();
