import {html, notice, commands} from './dom.js';
import {install, certificates} from './install.js';
import {summary, workloads} from './workloads.js';
import {graph} from './graph.js';

const metricsEvery = 10_000, checksEvery = 30_000;

// The address holds all of the page's state, so that it can be bookmarked.
const asked = new URLSearchParams(location.search);
const filter = {namespace: asked.get('namespace')?.trim() ?? '', window: asked.get('window') || '1m'};

async function get(name, parameters = {}) {
  const response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`).catch(() => {
    throw new Error('The server of this page has stopped. Start it again with: linkerd dashboard');
  });
  const body = await response.json().catch(() => ({message: response.statusText}));
  if (!response.ok) throw Object.assign(new Error(body.message), {status: response.status});
  return body;
}

function show(id, state, ...content) {
  const section = document.getElementById(id);
  section.dataset.state = state;
  section.setAttribute('aria-busy', state === 'loading');
  section.querySelector('.body').replaceChildren(...content.flat().filter(Boolean));
}

function loading(id, lines) {
  show(id, 'loading', html('span.unseen', 'Loading'), Array.from({length: lines}, () => html('div.skeleton')));
}

// explain says what an error means. Lines that the message indents are commands.
function explain(error, subject) {
  const lines = error.message.split('\n'), indented = lines.filter(line => line.startsWith('  '));
  const text = lines.filter(line => !line.startsWith('  ')).map(line => html('p', line));
  const [tone, title] = {
    400: ['warn', 'That filter does not work'],
    403: ['warn', `You may not read ${subject} here`],
    404: ['', 'Metrics are not installed'],
  }[error.status] ?? ['bad', `Cannot read ${subject}`];
  return notice(tone, title, text, indented.length > 0 && commands(indented.map(line => line.trim())));
}

// update draws a section once its data has come. After a failure it shows nothing old, which could pass for current.
async function update(id, data, draw, failed) {
  try {
    show(id, 'ready', draw(await data));
  } catch (error) {
    show(id, 'error', failed(error));
  }
}

function refreshMetrics() {
  const list = (name, more) => get(name, {...filter, ...more}).then(answer => answer.items);
  const stats = list('workloadstats', {history: true}), edges = list('edgestats');
  const both = Promise.all([stats, edges]);
  // One cause is told once, where the summary would be.
  const told = both.then(() => null, error => error);
  const unavailable = () => html('p.empty', 'Not available.');
  stats.then(offerNamespaces, () => {});
  return Promise.all([
    update('summary', both, ([s, e]) => summary(s, e), error => explain(error, 'the metrics')),
    update('graph', both, ([s, e]) => graph(s, e, filter), unavailable),
    update('workloads', stats, s => workloads(s, filter), unavailable),
    told.then(first => update('certificates', list('certificatestats'), c => certificates(c, Date.now()),
      error => first ? unavailable() : explain(error, 'the certificates'))),
  ]);
}

function offerNamespaces(stats) {
  const list = document.getElementById('namespaces');
  if (!list.children.length) list.append(...[...new Set(stats.map(stat => stat.object.namespace))].map(name => new Option(name)));
}

async function refreshChecks() {
  const opened = () => new Set([...document.querySelectorAll('#install details[open]')].map(details => details.dataset.stage));
  const report = get('about').then(about => {
    document.getElementById('about').textContent = `control plane in ${about.controlPlane} · ${about.version}`;
    return about.hasChecks ? get('checks') : null;
  });
  await update('install', report, r => install(r, opened()), error => explain(error, 'the checks'));
}

// poll waits between answers, not between questions, and asks nothing while the tab is hidden.
async function poll(refresh, pause) {
  for (;;) {
    await refresh();
    await new Promise(resolve => setTimeout(resolve, pause));
    if (document.hidden) await new Promise(resolve => document.addEventListener('visibilitychange', resolve, {once: true}));
  }
}

const form = document.getElementById('filter'), windows = form.elements.window;
form.elements.namespace.value = filter.namespace;
if (![...windows.options].some(option => option.value === filter.window)) windows.append(new Option(filter.window));
windows.value = filter.window;
windows.addEventListener('change', () => form.submit());

for (const [id, lines] of Object.entries({install: 2, summary: 4, graph: 5, certificates: 5, workloads: 4})) loading(id, lines);
poll(refreshChecks, checksEvery);
poll(refreshMetrics, metricsEvery);
