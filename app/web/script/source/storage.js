// Remembering: in storage only if the page asks, and in memory in case storage is blocked.

export const memory = new Map();

export function load(key) {
  try {
    return JSON.parse(localStorage["highdraw:" + key]);
  } catch {
    return memory.get(key);
  }
}

// With no value, it forgets.
export function save(key, value) {
  memory.set(key, value);
  try {
    if (value) localStorage["highdraw:" + key] = JSON.stringify(value);
    else delete localStorage["highdraw:" + key];
  } catch {}
  return value;
}
