// The script's own tag, and small helpers for the page that it is on.

export const script = document.currentScript;
export const TIMEOUT = +script.dataset.timeout || 2000;
export const DAY = 86400000;

export const warn = (...words) => console.warn("highdraw:", ...words);
export const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
export const all = (selector, element = document) => [...element.querySelectorAll(selector)];

// An event of the window or the document.
export const next = (event) =>
  new Promise((resolve) => addEventListener(event, resolve, { once: true, capture: true }));

// A prerendered page sends and stores nothing until it is shown.
export const activated = document.prerendering && next("prerenderingchange");

// Empties the list, so that calling it again does nothing.
export const callEach = (steps) => steps.splice(0).forEach((step) => step());

export function observe(node, options, changed) {
  const observer = new MutationObserver(changed);
  observer.observe(node, { childList: true, ...options });
  return () => observer.disconnect();
}
