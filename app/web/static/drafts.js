// Keeps what was typed into a form until it is saved: across a sign-in, a reload or another button.
(() => {
  "use strict";
  const SENT = "sent"; // names the draft whose form was on its way when the last page closed
  const RESTORED = `<p class="message warn" id="unsaved">What you typed here earlier is back, and is not
    saved yet. <a href="?" data-discard>Discard it</a></p>`;
  const form = document.querySelector("[data-draft]");
  const name = form?.getAttribute("action");
  const fields = [...(form?.querySelectorAll("input, select, textarea") ?? [])];
  const isBox = (field) => field.type === "checkbox" || field.type === "radio";
  const typed = () => JSON.stringify([...new FormData(form)]);

  // Storage may be full or forbidden, and the form works without it.
  function stored(use) {
    try {
      return use(sessionStorage);
    } catch {}
  }

  function restore(draft) {
    const values = new Map(JSON.parse(draft));
    for (const field of fields) {
      if (isBox(field)) field.checked = values.get(field.name) === field.value;
      else if (values.has(field.name)) field.value = values.get(field.name);
      if (values.get(field.name) && field.value !== field.defaultValue) field.closest("details")?.setAttribute("open", "");
    }
    form.dispatchEvent(new Event("change"));
    document.getElementById("out-of-date").insertAdjacentHTML("afterend", RESTORED);
  }

  stored((storage) => {
    if (document.querySelector(".toast")) storage.removeItem(storage.getItem(SENT));
    storage.removeItem(SENT);
  });

  document.addEventListener("submit", ({ target }) => {
    if (target === form) stored((storage) => storage.setItem(SENT, name));
    if (target.getAttribute("action") === "/sign-out") stored((storage) => storage.clear());
  });
  if (!form) return;

  const cameBack = "cameBack" in document.body.dataset && location.pathname === name;
  const untouched = cameBack ? null : typed();
  const keep = () => stored((storage) => (typed() === untouched ? storage.removeItem(name) : storage.setItem(name, typed())));
  const draft = stored((storage) => storage.getItem(name));
  if (cameBack) keep();
  else if (draft && draft !== untouched) restore(draft);
  form.addEventListener("input", keep);
  document.addEventListener("click", ({ target }) => {
    if ("discard" in target.dataset) stored((storage) => storage.removeItem(name));
  });
})();
