// The views build a new tree at each refresh, and patch() changes the document to match it.
// Every string given to a builder becomes a text node or an attribute, never markup.

const present = child => child != null && child !== false && child !== '';

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(present));
  return node;
}

// html('a.badge.bad', {href}, ...children) makes an element with classes. The attributes may be left out.
export function html(spec, ...children) {
  const [tag, ...classes] = spec.split('.').filter(Boolean);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const node = fill(document.createElement(tag), {class: classes.join(' ') || null, ...attributes}, children);
  if (tag === 'select') node.value = attributes.value;
  return node;
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// The user's actions set these attributes, and no view does.
const userAttributes = new Set(['open', 'data-lit']);

// identities names each node among its siblings: by its id or data-key, or else by its tag, first class and position among those alike.
function identities(nodes) {
  const counts = new Map();
  return nodes.map(node => {
    const name = `${node.nodeName} ${node.id || (node.dataset?.key ?? node.classList?.[0] ?? '')}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return `${name} ${counts.get(name)}`;
  });
}

// patchText replaces only the characters that differ, so that a selection of the others survives.
function patchText(node, text) {
  const old = node.data, shorter = Math.min(old.length, text.length);
  if (old === text) return;
  let start = 0, end = 0;
  while (start < shorter && old[start] === text[start]) start++;
  while (end < shorter - start && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function patchNode(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    patchText(node, wanted.data);
    return node;
  }
  // A field keeps what the user has typed until the view asks for another value.
  const value = wanted.getAttribute('value'), revalued = value !== node.getAttribute('value');
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !userAttributes.has(name)) node.removeAttribute(name);
  }
  for (const attribute of wanted.attributes) {
    if (node.getAttribute(attribute.name) !== attribute.value) node.setAttribute(attribute.name, attribute.value);
  }
  patch(node, [...wanted.childNodes]);
  if (revalued && node.value !== value) node.value = value;
  return node;
}

// patch gives parent the children wanted, keeping each node that it can. A kept node keeps its selection, focus and scroll position.
export function patch(parent, ...content) {
  const wanted = content.flat(Infinity).filter(present), existing = [...parent.childNodes];
  const unused = new Map(identities(existing).map((identity, i) => [identity, existing[i]]));
  const children = identities(wanted).map((identity, i) => {
    const old = unused.get(identity);
    return unused.delete(identity) ? patchNode(old, wanted[i]) : wanted[i];
  });
  for (const node of unused.values()) node.remove();
  if (children.every((node, i) => node === parent.childNodes[i])) return;

  // Moving a node drops its focus and selection, so its siblings move around it.
  const holder = target => children.find(node => node.contains(target)), selection = getSelection();
  const pinned = (selection.type === 'Range' && holder(selection.anchorNode)) || holder(document.activeElement);
  let cursor = parent.firstChild;
  for (const node of children) {
    if (node === cursor || node === pinned) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}
