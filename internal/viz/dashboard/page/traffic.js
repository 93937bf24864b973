// What the views say about traffic, and the tables of workloads, edges and routes.
import {html} from './dom.js';
import {timeWindow, keyOf, fromKey, toKey, workloadView, edgeView} from './address.js';
import {percent, rate, bytes, latency, health, failing, plural} from './format.js';
import {badge, tile, sparkline} from './parts.js';
import {table} from './table.js';

// turnedAway counts the requests and connections that policy or a rate limit refused. An older control plane counts none.
export const turnedAway = traffic => (traffic.refused ?? 0) + (traffic.rateLimited ?? 0) + (traffic.tcp?.refused ?? 0);

export const troubled = traffic => failing(traffic) || turnedAway(traffic) > 0;

const byteRate = traffic => traffic.tcp ? traffic.tcp.clientByteRate + traffic.tcp.serverByteRate : 0;

// onlyTCP says that there were connections but no requests, as on an opaque port.
export const onlyTCP = traffic => !traffic.requestRate && Boolean(byteRate(traffic) || traffic.connections || traffic.tcp?.opened);

export const hasPage = object => Boolean(object) && object.kind !== 'serviceaccount';

export function edgeEnds({from, to, host}) {
  const prefixes = {serviceaccount: 'account in ', service: 'service in '};
  const end = object => object && {object, name: object.name, detail: (prefixes[object.kind] ?? '') + object.namespace};
  return [end(from) ?? {name: 'Unmeshed', detail: 'callers with no proxy'}, end(to) ?? {name: host || 'External', detail: 'not a pod in scope'}];
}

// An edge ends at a Service only if that had no endpoint, and then nothing was sent to be secured.
const security = edge => edge.plaintext ? ['warn', 'plaintext'] : edge.to?.kind === 'service' ? ['bad', 'no endpoints'] : ['good', 'mutual TLS'];

export const securityBadge = edge => badge(...security(edge));

export const describeEdge = edge => [
  security(edge)[1],
  edge.requestRate ? `${rate(edge.requestRate)} requests/s, ${percent(edge.successRate)} succeed` : plural(edge.connections, 'open connection'),
  turnedAway(edge) && `${turnedAway(edge)} refused`,
].filter(Boolean).join(', ');

export const objectLink = object => hasPage(object) ? html('a', {href: workloadView(object)}, object.name) : html('span', object.name);

export const named = (name, detail) => html('div.name', name, html('small', detail));

const objectCell = object => named(objectLink(object), `${object.kind} in ${object.namespace}`);

export function meshBadge({pods, meshedPods, scrapedPods}) {
  if (!pods) return badge('', 'gone');
  if (!meshedPods) return badge('', 'not meshed');
  const unscraped = meshedPods - scrapedPods;
  return badge(meshedPods < pods || unscraped ? 'warn' : 'good', `${meshedPods}/${pods} meshed`, unscraped > 0 && `, ${unscraped} not scraped`);
}

function refusedCell(row) {
  const refused = turnedAway(row) - row.rateLimited;
  if (!turnedAway(row)) return '–';
  return [refused > 0 && html('div.count.bad', String(refused)), row.rateLimited > 0 && html('div.limited.warn', `${row.rateLimited} rate-limited`)];
}

const received = row => row.mtlsShare ?? row.tcp?.mtlsShare;

const shareCell = (share, plaintext = share != null && share < 1) =>
  html(`span.share.${plaintext ? 'warn' : ''}`, plaintext && !(share > 0 && share < 1) ? share ? 'partly' : 'plaintext' : percent(share));

// figures returns the columns that every table of traffic has.
function figures({charted = false} = {}) {
  const chart = (content, draw) => charted ? html('div.charted', content, draw()) : content;
  const requests = row => onlyTCP(row)
    ? html('span.tcp', {title: 'These connections are not HTTP, or the port is opaque'}, `TCP ${bytes(byteRate(row))}`,
      html('small', `${row.connections} open`))
    : html('span', rate(row.requestRate));
  const quantile = name => ({
    title: name, number: true, sort: row => row[`latency${name.toUpperCase()}Ms`], help: 'Time to the first byte of the response',
    cell(row) { return `${row.coarseLatency && this.sort(row) != null ? '<' : ''}${latency(this.sort(row))}`; },
  });
  return [
    {
      title: 'Success', number: true, lowIsBad: true, charted, sort: row => row.successRate, help: 'A refused or rate-limited request is not a success',
      cell: row => chart(html(`span.success.${health(row.successRate)}`, percent(row.successRate)),
        () => sparkline(row.history?.successRate, health(row.successRate), 1)),
    },
    {title: 'Requests/s', number: true, charted, sort: row => row.requestRate,
      cell: row => chart(requests(row), () => sparkline(row.history?.requestRate, ''))},
    {title: 'Refused', number: true, sort: turnedAway, cell: refusedCell, help: `Requests and connections that policy turned away in the last ${timeWindow()}`},
    quantile('p50'), quantile('p95'), quantile('p99'),
  ];
}

// troubleFirst keeps the order within a rank, so that rows do not jump as their figures change.
function troubleFirst(rows) {
  const rank = row => health(row.successRate) === 'bad' ? 0 : troubled(row) ? 1 : row.requestRate || onlyTCP(row) ? 2 : row.meshedPods === 0 ? 4 : 3;
  return rows.toSorted((a, b) => rank(a) - rank(b));
}

export const workloadTable = (id, stats, {title = 'Workload', charted = true, own = true} = {}) => table({
  id, noun: id, rows: troubleFirst(stats), key: stat => keyOf(stat.object), text: stat => keyOf(stat.object),
  columns: [
    {title, sort: stat => stat.object.name, cell: stat => objectCell(stat.object)},
    own && {title: 'Pods', sort: stat => stat.meshedPods, cell: meshBadge},
    ...figures({charted}),
    {
      title: own ? 'mTLS received' : 'Mutual TLS', number: true, lowIsBad: true, sort: received, cell: stat => shareCell(received(stat)),
      help: own && 'The share of what it receives that comes under mutual TLS',
    },
    own && {
      title: 'mTLS sent', number: true, lowIsBad: true, sort: stat => stat.sent?.mtlsShare, cell: stat => shareCell(stat.sent?.mtlsShare, stat.sent?.plaintext),
      help: 'The share of what it sends that goes under mutual TLS',
    },
  ].filter(Boolean),
});

// edgeTable names each edge by both ends, or only by the one at the position side.
export function edgeTable(id, edges, side) {
  const ends = edge => side === undefined ? edgeEnds(edge) : [edgeEnds(edge)[side]], join = (edge, field) => ends(edge).map(end => end[field]).join(' → ');
  return table({
    id, noun: id, rows: troubleFirst(edges), key: edge => `${fromKey(edge)} ${toKey(edge)}`,
    text: edge => `${join(edge, 'name')} ${join(edge, 'detail')} ${describeEdge(edge)}`,
    columns: [
      {title: ['Caller', 'Callee'][side] ?? 'Edge', sort: edge => join(edge, 'name'),
        cell: edge => named(html('a', {href: edgeView(edge)}, join(edge, 'name')), join(edge, 'detail'))},
      ...figures(),
      {title: 'Secured', number: true, lowIsBad: true, sort: edge => Number(!edge.plaintext), cell: securityBadge},
    ],
  });
}

export const isNamedRoute = route => !['[default]', '[refused]'].includes(route.route);

// targetOf says where the requests of a route go.
export const targetOf = route => route.authority.replace(/\.svc\.[^:]*/, '') || route.egressNetwork || (route.port ? `port ${route.port}` : 'any port');

const routeKind = route => ({'[default]': 'requests that match no route', '[refused]': 'refused before a route was noted'})[route.route] ?? route.kind;

// routeTable has a column for the object that each row is about, if that is given a title.
export const routeTable = (id, routes, objectTitle) => table({
  id, noun: 'routes', rows: troubleFirst(routes), key: route => [keyOf(route.object), targetOf(route), route.kind, route.routeNamespace, route.route].join(' '),
  text: route => `${route.route} ${targetOf(route)} ${keyOf(route.object)}`,
  columns: [
    {title: 'Route', sort: route => route.route, cell: route => named(html('strong', route.route), routeKind(route))},
    objectTitle && {title: objectTitle, sort: route => route.object.name, cell: route => objectCell(route.object)},
    ...figures(),
    {title: 'Address', number: true, lowIsBad: true, sort: targetOf, cell: targetOf},
  ].filter(Boolean),
});

// trafficTiles sums up one workload, Service or edge.
export function trafficTiles(traffic, subject) {
  const {history, successRate} = traffic, tone = health(successRate), away = turnedAway(traffic);
  return [
    tile('Success rate', percent(successRate), tone, successRate == null ? 'no requests' : `of ${plural(traffic.requests ?? 'its', 'request')}`,
      history && sparkline(history.successRate, tone, 1)),
    onlyTCP(traffic)
      ? tile('TCP traffic', bytes(byteRate(traffic)), '', `${plural(traffic.connections, 'connection')} open, ${traffic.tcp?.opened ?? 0} new`)
      : tile('Requests per second', rate(traffic.requestRate), '', subject, history && sparkline(history.requestRate, '')),
    tile('Latency, p95', latency(traffic.latencyP95Ms), '', `p50 ${latency(traffic.latencyP50Ms)}, p99 ${latency(traffic.latencyP99Ms)}`,
      history && sparkline(history.latencyP95Ms, '')),
    refusedTile(away, traffic.rateLimited),
  ];
}

export const refusedTile = (away, rateLimited) =>
  tile('Refused', String(away), away ? 'bad' : '', rateLimited ? `${rateLimited} of them by a rate limit` : `in the last ${timeWindow()}`);

export const mtlsTile = (traffic, label, note) => {
  const share = received(traffic), plaintext = traffic.plaintext || share != null && share < 1;
  return tile(label, plaintext && share === 1 ? 'partly' : percent(share), plaintext || traffic.sent?.plaintext ? 'warn' : share == null ? '' : 'good', note);
};
