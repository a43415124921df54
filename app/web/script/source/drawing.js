// Putting an arm into a slot, in ways that can be undone and that a framework survives.
// Each change adds the step that undoes it to the list `undo`.

import { TIMEOUT, all, callEach, observe, sleep } from "./page.js";

const LABELLED = "a,button,[type=submit],[type=button],h1,h2,h3,h4,h5,h6";
const CHILD_METHODS = ["removeChild", "insertBefore", "replaceChild"];

const asText = (value) => (["string", "number"].includes(typeof value) ? "" + value : "");
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);

function webAddress(text) {
  const url = new URL(asText(text), document.baseURI);
  if (!/^https?:$/.test(url.protocol)) throw Error("the url is not http or https");
  return url.href;
}

export const loadImage = ({ image, alt }) =>
  new Promise((resolve, reject) => {
    const onerror = () => reject(Error("the image did not load in time"));
    const onload = (event) => resolve(event.target);
    create("img", { onload, onerror, alt: asText(alt), src: webAddress(image) });
    sleep(TIMEOUT).then(onerror);
  });

// What the page sets afterwards is not undone.
function set(node, name, value, undo) {
  const old = node[name];
  node[name] = value;
  undo.push(() => {
    if (node[name] !== value) return;
    node[name] = old;
    if (!old) node.removeAttribute?.(name);
  });
}

// The element's own children live on outside the page, where later ones join them. A framework
// still takes them for children, so its calls that name one are passed on to where they are.
function cover(element, content, undo) {
  const fallback = new DocumentFragment();
  const keepCovered = () => {
    if (!element.contains(content[0])) {
      fallback.replaceChildren(); // the page has replaced all that the element held
      element.append(...content);
    }
    const isOwn = (node) => !content.some((part) => node.contains(part));
    fallback.append(...[...element.childNodes].filter(isOwn));
  };
  keepCovered();
  for (const method of CHILD_METHODS) {
    element[method] = (...nodes) => {
      const moved = nodes.some((node) => node?.parentNode === fallback);
      return Node.prototype[method].apply(moved ? fallback : element, nodes);
    };
  }
  // A page that empties the element means to close the ad.
  const stopObserving = observe(element, {}, () => element.firstChild && keepCovered());
  undo.push(stopObserving, () => {
    CHILD_METHODS.forEach((method) => delete element[method]);
    if (element.contains(content[0])) element.prepend(fallback);
    content.forEach((part) => part.remove());
  });
}

// The text nodes that hold words, without those of icons.
function textsIn(node) {
  if (node instanceof Text) return node.data.trim() ? [node] : [];
  return node.matches?.("svg,[aria-hidden=true]") ? [] : [...node.childNodes].flatMap(textsIn);
}

const wordsIn = (node) => textsIn(node).reduce((words, text) => words + text.data, "");

// The innermost link, button or heading that holds all of a slot's words. An arm with a link of
// its own is a whole ad, which can take over only a plain link.
function labelIn(slot, href) {
  if (slot.querySelector(href ? "[data-highdraw],img" : "[data-highdraw]")) return;
  const texts = textsIn(slot);
  const own = slot.closest("button") && !href ? [slot] : [];
  return [...own, ...all(href ? "a" : LABELLED, slot)]
    .filter((label) => texts.every((text) => label.contains(text)))
    .filter((label) => texts.length || label.matches("input"))
    .pop();
}

// The page is touched only once nothing can fail any more.
function put(element, isLabel, { payload, href, text, image }, undo) {
  const anchor = element.closest("a");
  const link = href && !anchor && create("a", { href });
  const tag = element.localName;
  if (tag === "img" && image && !link) {
    // A picture would go on showing one of its sources.
    const sources = [...element.parentNode.children].filter((node) => node.matches("source"));
    for (const node of [...sources, element]) set(node, "srcset", "", undo);
    set(element, "src", image.src, undo);
    set(element, "alt", image.alt, undo);
  } else if (tag === "input" && text && !image && !link) {
    set(element, "value", text, undo);
  } else if (isLabel && !href) {
    textsIn(element).forEach((node, index) => set(node, "data", index ? "" : text, undo));
  } else if (tag !== "img" && tag !== "input" && (image || text)) {
    const content = [image, text && create("span", { textContent: text })].filter(Boolean);
    if (link) link.append(...content);
    cover(element, link ? [link] : content, undo);
  } else if (payload !== null || link) {
    // An arm with no payload is a control: it shows what the element already holds.
    throw Error("the payload is not for this element");
  }
  if (href && anchor) set(anchor, "href", href, undo);
  return link || element.closest("a,button,input");
}

// Returns `erase`, and `counts`, which says whether a click on a node is a click on the arm.
export function draw(slot, { payload, url }, image) {
  const text = asText(payload?.text ?? payload);
  const href = url && webAddress(url);
  const undo = [];
  let clickable;

  function render() {
    callEach(undo);
    const words = wordsIn(slot);
    const label = text && !image && labelIn(slot, href);
    clickable = put(label || slot, label, { payload, href, text, image }, undo) ?? slot;
    if (!label) return;
    // Other words, such as "Sending…" or a translation, are the page's own and stay.
    const changed = () => (!slot.contains(label) || wordsIn(slot) === words) && render();
    undo.push(observe(slot, { subtree: true, characterData: true }, changed));
  }

  render();
  return { erase: () => callEach(undo), counts: (node) => clickable.contains(node) };
}
