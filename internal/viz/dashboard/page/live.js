// Live requests. A tap is logged, and each user may have only a few, so one starts only when the user asks.
import {html} from './dom.js';
import {redraw} from './address.js';
import {request, apiPath} from './data.js';
import {clock, latency} from './format.js';
import {about, section, notice, badge, failure, needsUser, linkerd} from './parts.js';
import {table} from './table.js';

const maxRequests = 200, maxSkipped = 5, drawEvery = 400;

// tap is the stream of this view, running or stopped, or null if the user has not asked for one.
let tap = null;

// remember keeps the latest notice of each kind. Each notice of what is skipped has its own reason, so several of those are kept.
function remember(stream, {kind, text}) {
  if (kind !== 'skipped') stream.notices.set(kind, text);
  else if (!stream.skipped.includes(text)) stream.skipped = [...stream.skipped, text].slice(-maxSkipped);
}

function take(stream, {request: finished, notice: told, error}) {
  if (error) throw new Error(error);
  if (told) remember(stream, told);
  if (finished) stream.requests = [{...finished, at: Date.now(), id: stream.count++}, ...stream.requests.slice(0, maxRequests - 1)];
  stream.timer ??= setTimeout(() => {
    stream.timer = null;
    redraw();
  }, drawEvery);
}

async function follow(stream, path) {
  try {
    const reader = (await request(path, stream.stop.signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
      const lines = (rest + chunk.value).split('\n');
      rest = lines.pop();
      for (const line of lines) take(stream, JSON.parse(line));
    }
  } catch (error) {
    if (!stream.stop.signal.aborted) stream.error = error;
  }
  stream.stop.abort();
  redraw();
}

const running = () => Boolean(tap) && !tap.stop.signal.aborted;

export function toggleLive(path) {
  if (running()) {
    tap.stop.abort();
  } else {
    tap = {stop: new AbortController(), requests: [], notices: new Map(), skipped: [], count: 0};
    follow(tap, path);
  }
  redraw();
}

export function leaveLive() {
  tap?.stop.abort();
  tap = null;
}

function requestTable(requests) {
  const text = (title, field) => ({title, sort: row => row[field], cell: row => html('span.clipped', {title: row[field]}, row[field] || '–')});
  return table({
    id: 'live', noun: 'requests', rows: requests, key: row => row.id,
    text: row => [row.from, row.to, row.method, row.path, row.route, row.status, !row.succeeded && 'failed', !row.mtls && 'plaintext']
      .filter(Boolean).join(' '),
    columns: [
      {title: 'Time', sort: row => row.id, cell: row => clock(row.at)},
      text('From', 'from'), text('To', 'to'), text('Method', 'method'), text('Path', 'path'), text('Route', 'route'),
      {title: 'Status', sort: row => row.status, cell: row => badge(!row.succeeded ? 'bad' : row.status.startsWith('4') ? 'warn' : 'good', row.status)},
      {title: 'Latency', number: true, sort: row => row.latencyMs, cell: row => latency(row.latencyMs)},
      {title: 'Secured', sort: row => Number(row.mtls), cell: row => row.mtls ? 'mutual TLS' : html('span.warn', 'plaintext')},
    ],
  });
}

function problem(error) {
  const explained = failure(error, 'live requests');
  return error.status === 404 ? notice('', 'Tap is off', [...explained.children].slice(1)) : explained;
}

// live shows the requests of an object's pods, or only those that they send to another object.
export function live(object, to, note) {
  const path = apiPath('tap', {...object, toNamespace: to?.namespace, toKind: to?.kind, toName: to?.name});
  const command = linkerd('tap', '-n', object.namespace, `${object.kind}/${object.name}`,
    ...to ? ['--to', `${to.kind}/${to.name}`, '--to-namespace', to.namespace] : []);
  const draw = () => [
    html('div.switch', html('button', {type: 'button', 'data-live': path}, running() ? 'Stop' : 'Start'),
      html('span.quiet', tap ? [...tap.notices.values(), ...tap.skipped, running() && !tap.count && 'Waiting for a request.'].filter(Boolean).join(' ')
        : 'Shows requests as they finish, without their headers. The control plane logs who looks.')),
    tap?.error && problem(tap.error),
    tap?.count > 0 && requestTable(tap.requests),
  ];
  return section({id: 'live', title: 'Live requests', note, subject: 'live requests'}, [about()],
    () => about().data.hasTap ? draw() : needsUser('live requests', command));
}
