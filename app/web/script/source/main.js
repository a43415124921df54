// Highdraw's script for web pages; docs/web-pages.md is its manual.
// After a change in this folder, run scripts/build_script.py.

import { select, slate } from "./choosing.js";
import { decision, reward, scanConversions, seen, sendUnsent } from "./counting.js";
import { next, observe } from "./page.js";
import { scanSlots } from "./slots.js";
import { visitor } from "./visitor.js";
import { watch } from "./watching.js";

function scan() {
  scanConversions();
  scanSlots();
}

function start() {
  const highdraw = (window.highdraw = { select, slate, watch, seen, reward, decision, visitor });
  // Never at once, so that an effect which React's strict mode undoes has asked for nothing.
  const push = (callback) => void Promise.resolve(highdraw).then(callback);
  window.highdrawReady?.forEach?.(push);
  window.highdrawReady = { push };

  const attributeFilter = ["data-highdraw", "data-highdraw-converted"];
  observe(document, { subtree: true, attributeFilter }, scan);
  next("readystatechange").then(scan);
  sendUnsent();
  scan();
}

// A page may have the tag twice.
if (!window.highdraw?.reward) start();
