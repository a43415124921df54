// Highdraw's script for web pages; docs/web-pages.md is its manual.
// It is served without its indentation and comments, so give each comment a line of its own.
(() => {
  "use strict";
  if (window.highdraw?.reward) return;

  const script = document.currentScript;
  const TIMEOUT = +script.dataset.timeout || 2000;
  const PAUSE = 30000;
  const DAY = 86400000;
  const MOST_SLOTS = 20;
  const WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

  const warn = (...words) => console.warn("highdraw:", ...words);
  const next = (event) => new Promise((resolve) => document.addEventListener(event, resolve));
  // A prerendered page sends and stores nothing until it is shown.
  const activated = document.prerendering && next("prerenderingchange");

  // Calling the service

  // A string body needs no preflight. Not sendBeacon, which sends cookies and which the Fetch
  // standard has say Origin: null under no-referrer. The result is undefined after any failure.
  async function post(path, body, keepalive) {
    await activated;
    try {
      const response = await fetch(new URL(path, script.src), {
        method: "POST",
        body: JSON.stringify(body),
        credentials: "omit",
        keepalive,
        signal: keepalive ? null : AbortSignal.timeout(TIMEOUT),
      });
      const answer = await response.json();
      if (response.ok) return answer;
      warn(answer.detail);
    } catch (error) {
      warn(error, "Is this page among the experiment's origins?");
    }
  }

  const sent = new Map();

  // Each is sent once, and outlives the page.
  async function beacon(path, decision, value) {
    const key = [path, decision, value].join();
    if (decision && !sent.has(key)) sent.set(key, post(path, { decision, value }, true));
    return (await sent.get(key))?.status ?? null;
  }

  // Remembering: in storage only if the page asks, and in memory in case storage is blocked

  const memory = new Map();

  function load(key) {
    try {
      return JSON.parse(localStorage["highdraw:" + key]);
    } catch {
      return memory.get(key);
    }
  }

  function save(key, value) {
    memory.set(key, value);
    try {
      if (value) localStorage["highdraw:" + key] = JSON.stringify(value);
      else delete localStorage["highdraw:" + key];
    } catch {}
    return value;
  }

  // crypto.randomUUID is missing on plain http.
  const digit = () => (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16);
  const visitor = () =>
    load("visitor") ?? save("visitor", "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, digit));

  // A conversion goes to the last ad clicked within a day, or else to the last one seen.
  function remember({ experiment, decision, goal = "click" }, clicked) {
    const key = "decision:" + experiment;
    if (goal === "click") memory.set(key, { decision });
    else if (decision && (clicked || !(load(key)?.clicked > Date.now() - DAY))) {
      save(key, { decision, clicked });
    }
  }

  // Describing the visitor. The service keeps only the features that the experiment declares.

  function device() {
    const agent = navigator.userAgent;
    // An iPad calls itself a Macintosh, but no Mac has a touch screen.
    const iPad = /Macintosh/.test(agent) && navigator.maxTouchPoints > 1;
    if (iPad || /iPad|Tablet|Android(?!.*Mobi)/.test(agent)) return "tablet";
    return /Mobi/.test(agent) ? "phone" : "desktop";
  }

  function contextOn(element) {
    try {
      return JSON.parse(element.dataset.highdrawContext || "{}");
    } catch (error) {
      warn("data-highdraw-context is not JSON.", error);
    }
  }

  function describe(added) {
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

  // Choosing and counting

  const pausedUntil = new Map();

  async function choose(path, body, { goal, context }) {
    if (pausedUntil.get(body.experiment) > Date.now()) return [];
    const answer = await post(path, { ...body, context: describe(context) });
    if (!answer) pausedUntil.set(body.experiment, Date.now() + PAUSE);
    return (answer ? (answer.choices ?? [answer]) : []).map((choice) => ({ ...choice, goal }));
  }

  const slate = (experiment, slots, options = {}) =>
    choose("select/slate", { experiment, slots: Math.min(slots, MOST_SLOTS) }, options);

  async function selectOne(experiment, options = {}) {
    await activated;
    const body = options.sticky ? { experiment, visitor: visitor() } : { experiment };
    return (await choose("select", body, options))[0] ?? null;
  }

  async function select(experiment, options) {
    const choice = await selectOne(experiment, options);
    if (choice) remember(choice);
    return choice;
  }

  function seen(choice) {
    if (choice) remember(choice);
    return beacon("impression", choice?.decision);
  }

  // Takes a choice, an experiment's name or a decision.
  async function reward(what, value) {
    await activated;
    if (typeof what !== "string") return beacon("reward", what?.decision, value);
    const key = "decision:" + what;
    const decision = load(key)?.decision ?? /^d[a-z0-9]{40,}$/.exec(what)?.[0];
    if (value ?? 1) save(key);
    return beacon("reward", decision, value);
  }

  function watchClicks(element, choice) {
    // A choice that the page's own server made has no goal.
    const { goal = "click" } = choice;
    const count = (event) => {
      if (event.button > 1) return;
      remember(choice, Date.now());
      // A decision is rewarded once, so a click that is not the goal only proves a view.
      beacon(goal === "click" ? "reward" : "impression", choice.decision);
    };
    for (const type of ["click", "auxclick"]) element.addEventListener(type, count, true);
  }

  function watchView(element, choice) {
    let timer, ticks;
    // Polled, since nothing announces that a style has hidden the element.
    const tick = () => {
      const styles = { opacityProperty: true, visibilityProperty: true };
      if (document.hidden || element.checkVisibility?.(styles) === false) ticks = 0;
      else if (++ticks > 10) {
        clearInterval(timer);
        observer.disconnect();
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
  }

  function watch(element, choice) {
    if (!choice) return;
    watchClicks(element, choice);
    watchView(element, choice);
  }

  // Filling slots

  const asText = (value) => (["string", "number"].includes(typeof value) ? "" + value : "");
  const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function webAddress(text) {
    const url = new URL(asText(text), document.baseURI);
    if (!/^https?:$/.test(url.protocol)) throw Error("the url is not http or https");
    return url.href;
  }

  const loadImage = ({ image, alt }) =>
    new Promise((resolve, reject) => {
      const onerror = () => reject(Error("the image did not load in time"));
      const onload = (event) => resolve(event.target);
      create("img", { onload, onerror, alt: asText(alt), src: webAddress(image) });
      setTimeout(onerror, TIMEOUT);
    });

  // The fallback is touched only once nothing can fail any more.
  async function fill(slot, choice) {
    const { payload, url } = choice;
    const href = url && webAddress(url);
    const text = asText(payload?.text ?? payload);
    const image = payload?.image && (await loadImage(payload));
    const anchor = slot.closest("a");
    const link = href && !anchor && create("a", { href });
    const isImage = slot.localName === "img";
    if (isImage && image && !link) {
      Object.assign(slot, { src: image.src, srcset: "", alt: image.alt });
    } else if (!isImage && (image || text)) {
      const content = [image, text && create("span", { textContent: text })].filter(Boolean);
      (link || slot).replaceChildren(...content);
      if (link) slot.replaceChildren(link);
    } else if (payload !== null || link) {
      // An arm with no payload is a control: it shows what the element already holds.
      throw Error("the payload is not for this element");
    }
    if (href && anchor) anchor.href = href;
    slot.dataset.highdrawArm = choice.arm;
    watchClicks(link || (slot.closest("a,button") ?? slot), choice);
    // An inline element's box does not grow around its image.
    const flat = /^(inline|contents)$/.test(getComputedStyle(slot).display);
    watchView((flat && !isImage && image) || slot, choice);
    return true;
  }

  async function fillAll(experiment, slots) {
    const sticky = slots.some((slot) => "highdrawSticky" in slot.dataset);
    const goal = slots.find((slot) => slot.dataset.highdrawGoal)?.dataset.highdrawGoal;
    const context = Object.assign({}, ...slots.map(contextOn));
    const choices = sticky
      ? Array(slots.length).fill(await selectOne(experiment, { sticky, goal, context }))
      : await slate(experiment, slots.length, { goal, context });
    const filling = slots.map(async (slot, index) => {
      const choice = choices[index];
      const filled = choice && (await fill(slot, choice).catch((error) => warn(error, choice)));
      slot.dataset.highdrawState = filled ? "filled" : "fallback";
    });
    await Promise.all(filling);
    scan();
  }

  const found = new WeakSet();
  const isNew = (element) => !found.has(element) && found.add(element);

  function scan() {
    const groups = new Map();
    for (const slot of document.querySelectorAll("[data-highdraw]")) {
      const name = slot.dataset.highdraw;
      // A slot within a fallback waits, since it may be about to disappear.
      const waits = slot.parentElement?.closest("[data-highdraw]:not([data-highdraw-state])");
      if (!waits && isNew(slot)) groups.set(name, [...(groups.get(name) ?? []), slot]);
    }
    groups.forEach((slots, name) => fillAll(name, slots));
    for (const mark of document.querySelectorAll("[data-highdraw-converted]")) {
      if (isNew(mark.attributes["data-highdraw-converted"])) reward(mark.dataset.highdrawConverted);
    }
  }

  function start() {
    scan();
    new MutationObserver(scan).observe(document, { childList: true, subtree: true });
  }

  window.highdraw = { select, slate, watch, seen, reward, visitor };
  // The whole page is parsed first, so that its slots share one slate.
  if (document.readyState === "loading") next("readystatechange").then(start);
  else start();
})();
