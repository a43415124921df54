// Finding slots, filling them, and following them as the page changes.

import { chooseOne, slate } from "./choosing.js";
import { CHOSEN, remember } from "./counting.js";
import { draw, loadImage } from "./drawing.js";
import { TIMEOUT, all, callEach, warn } from "./page.js";
import { load, save } from "./storage.js";
import { contextOn } from "./visitor.js";
import { watchClicks, watchView } from "./watching.js";

// These show no children, and take neither a label nor an image.
const UNFIT = "input:not([type=submit]):not([type=button]),textarea,select,iframe,video,canvas,svg";
const UNSETTLED = "[data-highdraw]:not([data-highdraw-state])";

// For each slot: its experiment's `name`, the `page` that it was found on, the promise of its
// `answer` and when that was `asked` for, the `choice` to show, and the `stops` that take it away.
const states = new WeakMap();
let known = [];

const isSticky = (slot) => "highdrawSticky" in slot.dataset;

// The heights at which the things that follow the slot stand in the window.
function layoutAfter(slot) {
  const rest = new Range();
  rest.selectNodeContents(document.body);
  rest.setStartAfter(slot);
  return [...rest.getClientRects()].map(({ top }) => top < innerHeight && Math.round(top)).join();
}

async function show(slot, state, choice) {
  state.choice = choice;
  const image = choice.payload?.image && (await loadImage(choice.payload));
  if (state.choice !== choice) return;
  // By now the visitor may be reading, or about to click.
  const late = Date.now() > state.asked + TIMEOUT / 2 && !state.stops.length && !document.hidden;
  const layout = late && layoutAfter(slot);
  callEach(state.stops);
  const { erase, counts } = draw(slot, choice, image);
  slot.dataset.highdrawArm = choice.arm;
  // An inline element's box does not grow around its image.
  const flat = /^(inline|contents)$/.test(getComputedStyle(slot).display);
  state.stops.push(
    erase,
    watchClicks(slot.closest("a,button") ?? slot, choice, counts),
    watchView(flat && image?.parentNode ? image : slot, choice),
    () => delete slot.dataset.highdrawArm,
  );
  if (late && layout !== layoutAfter(slot)) {
    callEach(state.stops);
    warn(slot, "is late, and has no space reserved");
  }
}

async function fill(slot, answer) {
  const state = Object.assign(states.get(slot), { answer, asked: Date.now() });
  const isCurrent = () => states.get(slot) === state;
  const choice = await answer;
  if (choice && isCurrent()) await show(slot, state, choice).catch((error) => warn(error, choice));
  if (!isCurrent()) return;
  slot.dataset.highdrawState = state.stops.length ? "filled" : "fallback";
  if (slot.querySelector("[data-highdraw]")) scanSlots();
}

async function chooseSticky(name, options) {
  const choice = await chooseOne(name, options);
  const last = load("choice:" + name);
  // A visitor who has signed in gets their arm without its decision, which this browser still has.
  const isSame = choice?.unrecorded === "linked" && last?.arm === choice.arm;
  return save("choice:" + name, isSame ? last : choice);
}

async function chooseFor(slots, name) {
  const sticky = slots.some(isSticky);
  const goal = slots.find((slot) => slot.dataset.highdrawGoal)?.dataset.highdrawGoal;
  const context = Object.assign({}, ...slots.map(contextOn));
  const options = { sticky, goal, context };
  const choices = sticky
    ? Array(slots.length).fill(await chooseSticky(name, options))
    : await slate(name, slots.length, options);
  // It is an impression already, so its conversion must count even if it is never seen.
  if (choices[0] && choices[0].exposure !== "view") remember(choices[0], CHOSEN);
  return choices;
}

function adopt(slot, name) {
  const state = { name, page: location.href, stops: [] };
  states.set(slot, state);
  const last = isSticky(slot) && load("choice:" + name);
  if (slot.matches(UNFIT)) {
    warn(slot, "cannot show an arm");
    fill(slot, Promise.resolve());
  } else if (last) show(slot, state, last).catch(warn);
  return state;
}

function release(slot) {
  const state = states.get(slot);
  if (!states.delete(slot)) return;
  state.choice = null;
  callEach(state.stops);
  delete slot.dataset.highdrawState;
}

export function scanSlots() {
  for (const slot of known) if (states.get(slot)?.name !== slot.dataset.highdraw) release(slot);
  const gone = known.filter((old) => !old.isConnected && states.get(old)?.page === location.href);
  const groups = new Map();
  known = all("[data-highdraw]");
  for (const slot of known) {
    // A slot within a fallback waits, since it may be about to disappear.
    if (!slot.isConnected || slot.parentElement?.closest(UNSETTLED)) continue;
    const name = slot.dataset.highdraw;
    // It may have been changed while it was out of the page.
    if (states.get(slot)?.name !== name) release(slot);
    const state = states.get(slot) ?? adopt(slot, name);
    // The whole page is parsed first, so that its slots share one request.
    if (state.answer || document.readyState === "loading") continue;
    // A slot that takes another's place, as in hydration, takes over its decision.
    const former = gone.find((old) => states.get(old)?.name === name && states.get(old).answer);
    if (former) {
      fill(slot, states.get(former).answer);
      release(former);
    } else groups.set(name, [...(groups.get(name) ?? []), slot]);
  }
  groups.forEach((slots, name) => {
    const choices = chooseFor(slots, name);
    slots.forEach((slot, index) => fill(slot, choices.then((each) => each[index])));
  });
}
