// Asking for arms.

import { accepted, postSelect } from "./calls.js";
import { SEEN, remember } from "./counting.js";
import { activated } from "./page.js";
import { describe, visitor } from "./visitor.js";

const PAUSE = 30000;
const MOST_SLOTS = 20;

const pausedUntil = new Map();

async function choose(experiment, fields, { goal, context }) {
  if (pausedUntil.get(experiment) > Date.now()) return [];
  const answer = accepted(await postSelect({ experiment, ...fields, context: describe(context) }));
  if (!answer) pausedUntil.set(experiment, Date.now() + PAUSE);
  return (answer ? (answer.choices ?? [answer]) : []).map((choice) => ({ ...choice, goal }));
}

export async function slate(experiment, slots, options = {}) {
  await activated;
  return choose(experiment, { slots: Math.min(slots, MOST_SLOTS) }, options);
}

export async function chooseOne(experiment, options = {}) {
  await activated;
  const [choice] = await choose(experiment, options.sticky && { visitor: visitor() }, options);
  return choice ?? null;
}

export async function select(experiment, options) {
  const choice = await chooseOne(experiment, options);
  if (choice) remember(choice, SEEN);
  return choice;
}
