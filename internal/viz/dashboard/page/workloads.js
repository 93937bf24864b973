import {html, svg, commands, plural, percent, rate, latency, health} from './dom.js';

const maxRows = 200;

const total = (items, value) => items.reduce((sum, item) => sum + value(item), 0);

export function summary(stats, edges) {
  const tile = (label, value, tone, note) => html('div.tile', html('small', label), html(`strong.${tone}`, value), html('small', note));
  const requests = total(stats, stat => stat.requestRate);
  // Dividing what is missing keeps a perfect share at exactly one.
  const share = field => requests ? 1 - total(stats, stat => stat.requestRate * (1 - (stat[field] ?? 1))) / requests : null;
  const meshed = total(stats, stat => stat.meshedPods), unscraped = meshed - total(stats, stat => stat.scrapedPods);
  const plaintext = edges.filter(edge => edge.plaintext).length, failing = stats.filter(stat => ['warn', 'bad'].includes(health(stat.successRate))).length;
  return [
    tile('Meshed pods', `${meshed} of ${total(stats, stat => stat.pods)}`, '', unscraped > 0 ? `${unscraped} not scraped` : `in ${plural(stats.length, 'workload')}`),
    tile('Requests per second', rate(requests), '', 'received by meshed pods'),
    tile('Success rate', percent(share('successRate')), health(share('successRate')), requests ? `${plural(failing, 'workload')} below 99%` : 'no requests'),
    tile('Under mutual TLS', percent(share('mtlsShare')), plaintext ? 'warn' : requests ? 'good' : '', edges.length ? `${plaintext} of ${plural(edges.length, 'edge')} in plaintext` : 'no edges'),
  ];
}

// sparkline draws readings from zero up to top, or to a little over the highest, and breaks at gaps.
function sparkline(readings, tone, top) {
  const width = 96, height = 24, known = (readings ?? []).filter(value => value != null);
  const scale = top ?? (1.2 * Math.max(...known) || 1);
  let line = '', area = '', run = [];
  for (const [i, value] of [...readings ?? [], null].entries()) {
    if (value != null) {
      run.push([(i * width / (readings.length - 1)).toFixed(1), (height - 2 - value / scale * (height - 4)).toFixed(1)]);
    } else if (run.length) {
      line += `M${run.join('L')}h0`;
      area += `M${run[0][0]},${height}L${run.join('L')}V${height}Z`;
      run = [];
    }
  }
  return svg('svg', {class: `spark ${tone}`, width, height, 'aria-hidden': true}, svg('path', {class: 'area', d: area}), svg('path', {class: 'trace', d: line}));
}

function meshBadge({pods, meshedPods, scrapedPods}) {
  if (!pods) return html('span.badge', 'gone');
  if (!meshedPods) return html('span.badge', 'not meshed');
  const unscraped = meshedPods - scrapedPods;
  return html(`span.badge.${meshedPods < pods || unscraped ? 'warn' : 'good'}`, `${meshedPods}/${pods} meshed`, unscraped > 0 && `, ${unscraped} not scraped`);
}

function row(stat) {
  const {object, history} = stat, tone = health(stat.successRate);
  const charted = (text, textTone, chart) => html('td', html('div.charted', html(`span.${textTone}`, text), chart));
  return html('tr',
    html('td.name', html('strong', object.name), html('small', `${object.kind} in ${object.namespace}`)),
    html('td', meshBadge(stat)),
    charted(percent(stat.successRate), tone, sparkline(history?.successRate, tone, 1)),
    charted(rate(stat.requestRate), '', sparkline(history?.requestRate, '')),
    // The charted columns stay together, or a chart reads as its right-hand neighbour's.
    charted(latency(stat.latencyP95Ms), '', sparkline(history?.latencyP95Ms, '')),
    html('td.number', latency(stat.latencyP50Ms)),
    html('td.number', latency(stat.latencyP99Ms)),
    html(`td.number.${stat.mtlsShare != null && stat.mtlsShare < 1 ? 'warn' : ''}`, percent(stat.mtlsShare)));
}

const injecting = command => [commands([command]), html('p.quiet', 'If the install has no webhook, add --manual to inject.')];

export function workloads(stats, {namespace}) {
  const inject = injecting(`kubectl get deploy -n ${namespace || 'NAMESPACE'} -o yaml | linkerd inject - | kubectl apply -f -`);
  if (!stats.length) {
    return html('div.empty', html('p', `No pods that could join the mesh are running${namespace && ` in namespace ${namespace}`}. Deploy an application with a proxy:`),
      injecting('linkerd inject app.yaml | kubectl apply -f -'));
  }
  // Trouble first, so that it is never among the rows left out. Within a rank the order is stable, so rows do not jump.
  const rank = stat => ({bad: 0, warn: 1})[health(stat.successRate)] ?? (stat.requestRate ? 2 : stat.meshedPods ? 3 : 4);
  const headings = ['th', 'th', 'th.over-chart', 'th.over-chart', 'th.over-chart', 'th.number', 'th.number', 'th.number'];
  const titles = ['Workload', 'Pods', 'Success', 'Requests/s', 'p95', 'p50', 'p99', 'Mutual TLS'];
  return [
    html('div.scroll', html('table',
      html('thead', html('tr', titles.map((title, i) => html(headings[i], title)))),
      html('tbody', stats.toSorted((a, b) => rank(a) - rank(b)).slice(0, maxRows).map(row)))),
    stats.length > maxRows && html('p.quiet', `Showing ${maxRows} of ${stats.length}. Name a namespace to see the others.`),
    !stats.some(stat => stat.meshedPods) && html('div.next', html('strong', 'Add them to the mesh'), inject),
  ];
}
