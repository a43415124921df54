// Calling the service. An answer is {error} after a refusal, and undefined if none came.

import { TIMEOUT, activated, next, script, sleep, warn } from "./page.js";

const MOST_IN_BATCH = 50;

// A string body needs no preflight. Not sendBeacon, which sends cookies and which the Fetch
// standard has say Origin: null under no-referrer.
async function post(path, body, keepalive) {
  await activated;
  const controller = new AbortController();
  if (!keepalive) sleep(TIMEOUT).then(() => controller.abort());
  try {
    const response = await fetch(new URL(path, script.src), {
      method: "POST",
      body: JSON.stringify(body),
      credentials: "omit",
      keepalive,
      signal: controller.signal,
    });
    const answer = await response.json();
    return response.ok ? answer : { error: answer };
  } catch (error) {
    warn(error, "Is this page among the experiment's origins?");
  }
}

// Makes a function that posts a request, in one call with those made before `wait` is over.
function batched(path, wait, keepalive) {
  let batch;

  async function send(requests) {
    await wait();
    if (batch?.requests === requests) batch = null;
    const [body, another] = requests;
    if (!another) return [await post(body.slots ? path + "/slate" : path, body, keepalive)];
    const answer = await post(path + "/batch", { requests }, keepalive);
    return answer?.results ?? requests.map(() => answer);
  }

  return async (body) => {
    const size = body.slots || 1;
    if (!batch || batch.size + size > MOST_IN_BATCH) {
      const requests = [];
      batch = { requests, size: 0, answers: send(requests) };
    }
    batch.size += size;
    const index = batch.requests.push(body) - 1;
    return (await batch.answers)[index];
  };
}

// Views wait a moment for each other, but not past the end of the page.
const moment = () =>
  document.hidden || Promise.race([sleep(300), next("visibilitychange"), next("pagehide")]);

export const postSelect = batched("select", () => {});
export const postViewSoon = batched("impression", moment, true);
export const postView = (body) => post("impression", body, true);
export const postReward = (body) => post("reward", body, true);

export const accepted = (answer) => (answer?.error ? warn(answer.error.detail) : answer);
