// Describing the visitor. The service keeps only the features that the experiment declares.

import { script, warn } from "./page.js";
import { load, save } from "./storage.js";

const WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

// crypto.randomUUID is missing on plain http.
const digit = () => (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16);

export const visitor = () =>
  load("visitor") ?? save("visitor", "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, digit));

function device() {
  const agent = navigator.userAgent;
  // An iPad calls itself a Macintosh, but no Mac has a touch screen.
  const iPad = /Macintosh/.test(agent) && navigator.maxTouchPoints > 1;
  if (iPad || /iPad|Tablet|Android(?!.*Mobi)/.test(agent)) return "tablet";
  return /Mobi/.test(agent) ? "phone" : "desktop";
}

export function contextOn(element) {
  try {
    return JSON.parse(element.dataset.highdrawContext || "{}");
  } catch (error) {
    warn("data-highdraw-context is not JSON.", error);
  }
}

export function describe(added) {
  const now = new Date();
  return {
    device: device(),
    language: navigator.language?.split("-")[0],
    referrer: document.referrer ? new URL(document.referrer).hostname : null,
    weekday: WEEKDAYS[now.getDay()],
    hour: now.getHours(),
    ...contextOn(script),
    ...added,
  };
}
