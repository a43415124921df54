// Conveniences. Without them, every form still works.
(() => {
  "use strict";
  const all = (selector, within = document) => within.querySelectorAll(selector);

  // Times are shown, and typed, in the reader's own zone.
  const readable = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

  function showLocalTimes() {
    for (const time of all("time")) {
      const text = readable.format(new Date(time.dateTime));
      if (time.textContent !== text) time.textContent = text;
    }
  }

  showLocalTimes();
  document.addEventListener("refreshed", showLocalTimes);

  for (const zone of all("[data-local-zone]")) {
    if (zone.value !== "UTC") continue;
    zone.value = readable.resolvedOptions().timeZone;
    for (const input of all("[type=datetime-local]", zone.form)) {
      if (!input.value) continue;
      const moment = new Date(input.value + "Z");
      input.value = new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
    }
  }

  for (const list of all("datalist#zones")) {
    list.append(...["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => new Option(zone)));
  }

  // Only the chosen kind of reward shows its settings.
  for (const setting of all("[data-kinds]")) {
    const form = setting.closest("form");
    const show = () => (setting.hidden = !setting.dataset.kinds.split(" ").includes(form.elements.kind.value));
    form.addEventListener("change", show);
    addEventListener("pageshow", show); // going back restores the choice, with no change event
    show();
  }

  // A reload should not announce the last change again.
  const address = new URL(location);
  if (address.searchParams.has("done")) {
    address.searchParams.delete("done");
    history.replaceState(null, "", address);
  }

  document.addEventListener("click", async ({ target }) => {
    if (!target.dataset.copy) return;
    const source = document.getElementById(target.dataset.copy);
    getSelection().selectAllChildren(source);
    // navigator.clipboard is missing on plain http.
    if (navigator.clipboard) await navigator.clipboard.writeText(source.textContent);
    else document.execCommand("copy");
    target.dataset.label ??= target.textContent;
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = target.dataset.label), 2000);
  });

  // The second click of a double click would send the form again, and hide the first answer.
  const PATIENCE = 10000; // after which someone who has stopped the page may try again
  let sentAt = -Infinity;
  addEventListener("pageshow", () => (sentAt = -Infinity));

  document.addEventListener("submit", (event) => {
    const { dataset, method } = event.target;
    if (event.defaultPrevented || method !== "post") return;
    if (event.timeStamp - sentAt < PATIENCE || (dataset.confirm && !confirm(dataset.confirm))) {
      event.preventDefault();
    } else {
      sentAt = event.timeStamp;
    }
  });
})();
