// Building blocks. Every string given to them becomes a text node or an attribute, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(child => child != null && child !== false && child !== ''));
  return node;
}

// html('p.notice.bad', ...children) makes an element with classes.
export function html(spec, ...children) {
  const [tag, ...classes] = spec.split('.').filter(Boolean);
  return fill(document.createElement(tag), classes.length ? {class: classes.join(' ')} : {}, children);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const notice = (tone, title, ...details) => html(`div.notice.${tone}`, html('strong', title), ...details);

export const commands = list => html('pre.commands', list.join('\n'));

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

// Never rounds up to 100%, which would hide a failure or a plaintext request.
export const percent = share => share == null ? '–' : share >= 1 ? '100%' : `${Math.min(share * 100, 99.9).toFixed(1)}%`;

export const rate = perSecond => !perSecond ? '–' : perSecond < 0.1 ? '<0.1' : perSecond.toFixed(perSecond < 100 ? 1 : 0);

export const latency = ms => ms == null ? '–' : ms < 1000 ? `${Math.ceil(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;

export const health = success => success == null ? '' : success >= 0.99 ? 'good' : success >= 0.9 ? 'warn' : 'bad';

export const keyOf = object => `${object.namespace}/${object.kind}/${object.name}`;
