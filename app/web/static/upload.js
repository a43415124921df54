// The form that uploads a file.
(() => {
  "use strict";
  const form = document.getElementById("upload");
  if (!form) return;
  const outcome = document.getElementById("outcome");
  const columns = () => document.getElementById("columns");
  let changed = false; // since the form was last sent

  // A new page would forget the chosen file, so the answer to an upload is shown in this one.
  async function sendInPlace(submitter) {
    const body = new FormData(form, submitter);
    const menu = columns().contains(document.activeElement) && document.activeElement.id;
    const say = (className, textContent) =>
      outcome.replaceChildren(Object.assign(document.createElement("p"), { className, textContent }));
    changed = false;
    form.ariaBusy = "true";
    say("message warn", "Working on the file…");
    try {
      const response = await fetch(form.action, { method: "POST", body });
      if (response.redirected) return location.assign(response.url);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (changed && !body.has("apply")) return form.checkValidity() && (await sendInPlace());
      outcome.replaceChildren(page.querySelector("#complaint, #receipt"));
      if (page.getElementById("columns")) columns().replaceWith(page.getElementById("columns"));
    } catch {
      say("message bad", "The file did not get through. Choose it again and retry: no row counts twice.");
    } finally {
      form.ariaBusy = "false";
      (document.getElementById(menu) ?? outcome).focus();
    }
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (form.ariaBusy !== "true") sendInPlace(event.submitter);
  });

  // A dry run vouches only for the file and options that it saw.
  form.addEventListener("input", ({ target }) => {
    changed = true;
    outcome.replaceChildren();
    // A browser that is still sending may never show the server's refusal.
    const tooLarge = target.files?.[0]?.size > 256 * 2 ** 20;
    target.setCustomValidity(tooLarge ? "This file is over 256 MiB. Upload it in parts." : "");
    if (["file", "kind"].includes(target.name)) columns().hidden = true;
    else if (columns().contains(target)) form.requestSubmit();
  });
})();
