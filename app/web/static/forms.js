// Conveniences. Without them, every form still works.
(() => {
  "use strict";
  const all = (selector, within = document) => within.querySelectorAll(selector);

  // Times are shown, and typed, in the reader's own zone.
  const readable = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

  function showLocalTimes(page) {
    for (const time of all("time", page)) time.textContent = readable.format(new Date(time.dateTime));
  }

  showLocalTimes(document);
  document.addEventListener("fetched", ({ detail }) => showLocalTimes(detail));

  for (const zone of all("[data-local-zone]")) {
    if (zone.value !== "UTC") continue;
    const filled = [...all("[type=datetime-local]", zone.form)].filter((input) => input.value);
    // When the clocks go back, one local time stands for two moments.
    const offset = ({ value }, hours) => new Date(Date.parse(value + "Z") + hours * 3.6e6).getTimezoneOffset();
    if (filled.some((input) => offset(input, -1) !== offset(input, 1))) continue;
    zone.value = readable.resolvedOptions().timeZone;
    for (const input of filled) {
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
    const show = () => (setting.hidden = !setting.dataset.kinds.split(" ").includes(form.elements[setting.dataset.of ?? "kind"].value));
    form.addEventListener("change", show);
    addEventListener("pageshow", show); // going back restores the choice, with no change event
    show();
  }

  // A reload should not announce the last change again, nor create another key.
  const address = new URL(location);
  if (address.searchParams.has("done") || document.getElementById("secret")) {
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
