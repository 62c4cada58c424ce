// Names come from the configuration, so everything is put into the page as text, never as markup.

/** @typedef {(value: ?number) => string} Format */

const NONE = "–";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * A button says what it does in its data, and an ancestor listens. So `update` may keep it for another row.
 * @type {(className: string, data: Record<string, string>, ...children: (Node | string)[]) => HTMLElement}
 */
function button(className, data, ...children) {
  const made = element("button", className, ...children);
  Object.assign(made.dataset, data);
  return made;
}

/**
 * Changes only what differs, so that the focus and a selection survive a refresh.
 * @type {(parent: Node, wanted: Node[]) => void}
 */
function update(parent, wanted) {
  const children = [...parent.childNodes];
  wanted.forEach((node, i) => {
    const present = children[i];
    if (!present) parent.appendChild(node);
    else if (present.isEqualNode(node)) return;
    else if (present.nodeName !== node.nodeName || node instanceof Text) present.replaceWith(node);
    else {
      copyAttributes(present, node);
      update(present, [...node.childNodes]);
    }
  });
  for (const surplus of children.slice(wanted.length)) surplus.remove();
}

/** @type {(to: Element, from: Element) => void} */
function copyAttributes(to, from) {
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const name of from.getAttributeNames()) {
    if (to.getAttribute(name) !== from.getAttribute(name)) to.setAttribute(name, from.getAttribute(name));
  }
}

// Making one of these takes a hundred times as long as using it.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const LARGE = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {Format} */
function number(n) {
  if (n == null) return NONE;
  if (n < 10) return SMALL.format(n);
  return (n < 1e6 ? WHOLE : LARGE).format(n);
}

/** @type {Format} */
function percent(share) {
  if (share == null) return NONE;
  return share > 0 && share < 0.001 ? "<0.1%" : `${Math.floor(share * 1000 + 1e-9) / 10}%`;
}

/** @type {Format} */
function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds > 0 && seconds < 0.0001) return "<0.1 ms";
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 120) return `${number(seconds)} s`;
  if (seconds < 7200) return `${number(seconds / 60)} min`;
  return seconds < 172800 ? `${number(seconds / 3600)} h` : `${number(seconds / 86400)} days`;
}

/** @type {(n: number, noun: string) => string} */
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
