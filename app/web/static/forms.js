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

  // A new page would forget the chosen file, so the answer to an upload is shown in this one.
  async function sendInPlace(form, submitter) {
    const outcome = document.getElementById("outcome");
    const body = new FormData(form, submitter);
    const say = (className, textContent) =>
      outcome.replaceChildren(Object.assign(document.createElement("p"), { className, textContent }));
    form.ariaBusy = "true";
    say("message warn", "Working on the file…");
    try {
      const response = await fetch(form.action, { method: "POST", body });
      if (response.redirected) return location.assign(response.url);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      outcome.replaceChildren(page.querySelector("#complaint, #receipt"));
    } catch {
      say("message bad", "The file did not get through. Choose it again and retry: no row counts twice.");
    } finally {
      form.ariaBusy = "false";
      outcome.focus();
    }
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
    if (form.id !== "upload") return;
    event.preventDefault();
    if (form.ariaBusy !== "true") sendInPlace(form, event.submitter);
  });

  // A dry run vouches only for the file and options that it saw.
  document.getElementById("upload")?.addEventListener("input", ({ target }) => {
    document.getElementById("outcome").replaceChildren();
    // A browser that is still sending may never show the server's refusal.
    const tooLarge = target.files?.[0]?.size > 256 * 2 ** 20;
    target.setCustomValidity(tooLarge ? "This file is over 256 MiB. Upload it in parts." : "");
  });
})();
