// Noticing views and clicks. Each function returns another that stops it.

import { clicked, seen } from "./counting.js";
import { callEach } from "./page.js";

const CLICKS = ["click", "auxclick"];

export function watchClicks(element, choice, counts = () => true) {
  const count = (event) => {
    if (event.button > 1) return;
    if (counts(event.target)) clicked(choice);
  };
  CLICKS.forEach((type) => element.addEventListener(type, count, true));
  return () => CLICKS.forEach((type) => element.removeEventListener(type, count, true));
}

export function watchView(element, choice) {
  let timer, ticks;
  const stop = () => {
    clearInterval(timer);
    observer.disconnect();
  };
  // Polled, since nothing announces that a style has hidden the element.
  const tick = () => {
    const styles = { opacityProperty: true, visibilityProperty: true };
    if (document.hidden || element.checkVisibility?.(styles) === false) ticks = 0;
    else if (++ticks > 10) {
      stop();
      seen(choice);
    }
  };
  const moved = (entries) => {
    const { intersectionRect: part, boundingClientRect: whole } = entries.pop();
    // Of an ad larger than the window, half of what could fit is enough.
    const most = Math.min(whole.width, innerWidth) * Math.min(whole.height, innerHeight);
    if (!most || part.width * part.height < most / 2) timer = clearInterval(timer);
    else if (!timer) [timer, ticks] = [setInterval(tick, 100), 0];
  };
  const threshold = Array.from({ length: 101 }, (_, percent) => percent / 100);
  const observer = new IntersectionObserver(moved, { threshold });
  observer.observe(element);
  return stop;
}

const watched = new WeakMap();

export function watch(element, choice) {
  const stops = [];
  if (element) {
    callEach(watched.get(element) ?? []);
    if (choice) stops.push(watchClicks(element, choice), watchView(element, choice));
    watched.set(element, stops);
  }
  return () => callEach(stops);
}
