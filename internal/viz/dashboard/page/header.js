// The bar at the top, and what is known about namespaces.
import {html} from './dom.js';
import {parameter, timeWindow, view} from './address.js';
import {read, metricsAnswers} from './data.js';
import {clock} from './format.js';
import {about} from './parts.js';

const windows = ['1m', '5m', '30m'];

export const namespaces = () => read('namespaces', {}, {every: 30_000}).data;

// chosenNamespace is empty for all of them. The word "all" means that too, unless a namespace has that name.
export function chosenNamespace() {
  const name = parameter('namespace').trim();
  return name === 'all' && !namespaces()?.items.includes(name) ? '' : name;
}

function choice(label, name, value, options, text = option => option) {
  const all = options.includes(value) ? options : [...options, value];
  return html('label', label,
    html('select', {name, value, autocomplete: 'off'}, all.map(option => html('option', {value: option, 'data-key': option}, text(option)))));
}

const typedNamespace = () => html('form.typed',
  html('input', {
    name: 'namespace', placeholder: 'Another namespace', 'aria-label': 'Another namespace', required: '', size: 16, maxlength: 63, autocomplete: 'off',
    spellcheck: 'false',
  }),
  html('button', 'Show'));

function updated() {
  const answers = metricsAnswers().filter(answer => answer.data), stale = answers.some(answer => answer.stale);
  return html(`span.updated.${stale ? 'warn' : ''}`, answers.length > 0 && `Updated ${clock(Math.min(...answers.map(answer => answer.readAt)))}`);
}

export function header() {
  const known = namespaces(), plane = about().data;
  return [
    html('a.brand', {href: view({})}, html('img', {src: 'icon.svg', alt: '', width: 22, height: 22}), 'linkerd'),
    html('span.quiet', plane && `control plane in ${plane.controlPlane} · ${plane.version}`),
    html('div.controls', updated(),
      choice('Namespace', 'namespace', chosenNamespace(), ['', ...known?.items ?? []], name => name || 'All namespaces'),
      known?.source === 'context' && typedNamespace(),
      choice('Window', 'window', timeWindow(), windows)),
  ];
}
