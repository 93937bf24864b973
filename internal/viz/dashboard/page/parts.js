// Parts that several views use.
import {html, svg} from './dom.js';
import {timeWindow} from './address.js';
import {read, metricsAnswers} from './data.js';
import {clock, span, word} from './format.js';

export const about = () => read('about', {}, {every: 60_000});

// metrics reads a list of the metrics API, for the time window of the page.
export const metrics = (name, parameters) => read(name, {...parameters, window: timeWindow()}, {metrics: true});

export const notice = (tone, title, ...details) => html(`div.notice.${tone}`, html('strong', title), ...details);

export const commands = list => html('pre.commands', {tabindex: 0}, list.join('\n'));

// linkerd writes a command for the control plane that the page shows.
export function linkerd(...words) {
  const plane = about().data?.controlPlane ?? 'linkerd';
  return ['linkerd', ...words, ...plane === 'linkerd' ? [] : ['-l', plane]].filter(Boolean).map(word).join(' ');
}

export const badge = (tone, ...text) => html(`span.badge.${tone}`, ...text);

export const tile = (label, value, tone, note, chart) =>
  html('div.tile', {'data-key': label}, html('small', label), html('div.line', html(`strong.figure.${tone}`, value), chart), html('small', note));

// message draws an error's text. Lines that it indents are commands.
function message(error) {
  const lines = error.message.split('\n'), indented = lines.filter(line => line.startsWith('  '));
  return [lines.filter(line => !line.startsWith('  ')).map(line => html('p', line)), indented.length > 0 && commands(indented.map(line => line.trim()))];
}

// failure says what an error means.
export function failure(error, subject, ...more) {
  const [tone, title] = {
    400: ['warn', `Cannot show ${subject} for that choice`],
    403: ['warn', `You may not read ${subject} here`],
    404: subject === 'the metrics' && ['', 'Metrics are not installed'],
  }[error.status] || ['bad', `Cannot read ${subject}`];
  return notice(tone, title, message(error), more);
}

// needsUser stands in for what the copy of the page in the cluster cannot read.
export const needsUser = (subject, command) => notice('', `This copy of the page cannot show ${subject}`,
  html('p', 'It runs in the cluster, where it has no user to read as. Run either of these:'), commands([linkerd('dashboard'), command]));

export const failed = answer => answer.data === undefined && answer.error;

function stateOf(answers) {
  if (answers.some(failed)) return 'error';
  if (answers.some(answer => answer.data === undefined)) return 'loading';
  return answers.some(answer => answer.stale) ? 'stale' : 'ready';
}

// section draws a card once all of its answers have come. A card with no title has no frame. An optional one may
// turn out to have nothing to say, so it takes no room while it loads.
export function section({id, title, note, optional, subject = 'the metrics'}, answers, draw) {
  const state = stateOf(answers), oldest = Math.min(...answers.map(answer => answer.readAt));
  const body = {
    error: () => failure(answers.find(failed).error, subject),
    loading: () => [html('span.unseen', 'Loading'), html('div.skeleton')],
  }[state] ?? draw;
  const content = body(), lastError = state === 'stale' && answers.find(answer => answer.error && !answer.metrics)?.error;
  const attributes = {id, tabindex: -1, 'data-state': state, 'aria-busy': String(state === 'loading'), 'aria-label': title ?? id,
    hidden: optional && state === 'loading' && ''};
  return content && html(title ? 'section.card' : 'section.bare', attributes,
    title && html('div.heading', html('h2', title), note && html('span.note', note), state === 'stale' && badge('warn', `${span(Date.now() - oldest)} old`)),
    lastError && failure(lastError, subject),
    html('div.body', content));
}

// delay tells the user that the metrics are late, and how old the figures on the page are.
export function delay() {
  const answers = metricsAnswers(), stale = answers.filter(answer => answer.stale);
  const waited = Math.max(0, ...answers.map(answer => answer.waited)), error = stale.find(answer => answer.error)?.error;
  const oldest = Math.min(...stale.map(answer => answer.readAt));
  // A first answer that is late needs a word too, or the page would seem to be loading for ever.
  const waiting = waited > 0 && (stale.length > 0 || answers.some(answer => answer.data === undefined && !answer.error));
  if (!waiting && !error) return html('div.delay');
  return html('div.delay', notice('warn',
    stale.length ? `The figures are ${span(Date.now() - oldest)} old, from ${clock(oldest)}` : 'The metrics are slow to come',
    waiting && html('p.waited', `The metrics API has not answered for ${span(waited)}. Prometheus may be hung or overloaded.`), error && message(error)));
}

// sparkline draws readings from zero up to top, or to a little over the highest, and breaks at gaps. It starts at the first reading, and needs two.
export function sparkline(history, tone, top) {
  const readings = history?.slice(history.findIndex(value => value != null)) ?? [];
  const width = 72, height = 22, known = readings.filter(value => value != null);
  const scale = top ?? (1.2 * Math.max(...known) || 1);
  let line = '', area = '', run = [];
  for (const [i, value] of [...readings, null].entries()) {
    if (value != null && known.length > 1) {
      run.push([(i * width / (readings.length - 1)).toFixed(1), (height - 2 - value / scale * (height - 4)).toFixed(1)]);
    } else if (run.length) {
      line += `M${run.join('L')}h0`;
      area += `M${run[0][0]},${height}L${run.join('L')}V${height}Z`;
      run = [];
    }
  }
  return svg('svg', {class: `spark ${tone}`, width, height, 'aria-hidden': 'true'}, svg('path', {class: 'area', d: area}),
    svg('path', {class: 'trace', d: line}));
}
