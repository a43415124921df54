// Reporting views, clicks and conversions, each once.

import { accepted, postReward, postView, postViewSoon } from "./calls.js";
import { DAY, activated, all, next } from "./page.js";
import { load, memory, save } from "./storage.js";

// How strong a claim an ad has to a later conversion.
export const CHOSEN = 0;
export const SEEN = 1;
const CLICKED = 2;

const sent = new Map();
let hasActed;
next("click").then(() => (hasActed = true));

const justConverted = (experiment) => load("converted:" + experiment) === location.pathname;
const clickIsReward = ({ goal = "click", click_metric }) => goal === "click" && !click_metric;
const statusOf = async (answer) => accepted(await answer)?.status ?? null;

function once(body, send) {
  const key = JSON.stringify(body);
  if (body.decision && !sent.has(key)) sent.set(key, statusOf(send(body)));
  return sent.get(key) ?? null;
}

// A claim gives way to a weaker one only after a day. What the page of a conversion shows is not
// stored, or each reload of it would be another conversion.
export function remember(choice, claim) {
  const { experiment, decision } = choice;
  const key = "decision:" + experiment;
  const last = load(key);
  if (claim === CLICKED || !justConverted(experiment)) save("converted:" + experiment);
  if (clickIsReward(choice) || justConverted(experiment)) return memory.set(key, choice);
  if (decision && !(last?.claim > claim && last.at > Date.now() - DAY)) {
    save(key, { decision, goal: "conversion", claim, at: Date.now() });
  } else memory.set(key, last);
}

export const decision = (experiment) => load("decision:" + experiment)?.decision ?? null;

export async function seen(choice) {
  if (choice) remember(choice, SEEN);
  return once({ decision: choice?.decision }, postViewSoon);
}

export function clicked(choice) {
  const { decision } = choice;
  remember(choice, CLICKED);
  if (choice.click_metric) once({ decision, metric: "click" }, postReward);
  else if (clickIsReward(choice)) once({ decision, value: 1 }, postReward);
  // A decision is rewarded once, so a click that is not the goal only proves a view.
  else once({ decision }, postView);
}

const unsent = () => load("unsent") ?? [];

// Keeps a conversion until the service takes it or refuses it for good, or for a week.
async function deliver(body, at = Date.now()) {
  const others = () => unsent().filter((other) => other.body.decision !== body.decision);
  save("unsent", [...others(), { body, at }]);
  const answer = await postReward(body);
  if (answer?.status || answer?.error?.status < 429 || at < Date.now() - 7 * DAY) {
    save("unsent", others().length && others());
  }
  return answer;
}

export async function sendUnsent() {
  await activated;
  for (const { body, at } of unsent()) once(body, () => deliver(body, at));
}

// Takes a choice, an experiment's name or a decision.
export async function reward(what, value) {
  await activated;
  value ??= 1;
  let choice = what;
  if (typeof what === "string") {
    const key = "decision:" + what;
    // The page converted when it was last loaded, and the visitor has done nothing since.
    if (justConverted(what) && !memory.has("converted:" + what) && !hasActed) return null;
    choice = load(key) ?? { decision: /^d[a-z0-9]{40,}$/.exec(what)?.[0] };
    if (value) {
      // A page that chose an ad before it converted will do so again when it is reloaded.
      save("converted:" + what, memory.has(key) && !clickIsReward(choice) && location.pathname);
      memory.set("converted:" + what, location.pathname);
      save(key);
    }
  }
  const isConversion = value && choice && !clickIsReward(choice);
  return once({ decision: choice?.decision, value }, isConversion ? deliver : postReward);
}

const marks = new WeakMap();

export function scanConversions() {
  for (const mark of all("[data-highdraw-converted]")) {
    const name = mark.dataset.highdrawConverted;
    if (marks.get(mark) !== name && !justConverted(name)) reward(name);
    marks.set(mark, name);
  }
}
