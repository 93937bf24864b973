// The checks of `linkerd check`, and the certificates.
import {html, svg} from './dom.js';
import {plural, span} from './format.js';
import {notice, commands} from './parts.js';

const stageNames = {
  'kubernetes-api': 'Kubernetes', pre: 'Pre-checks', setup: 'Setup', cni: 'CNI', 'control-plane': 'Control plane', 'data-plane': 'Data plane',
};
const marks = {success: ['good', '✓'], warning: ['warn', '!'], error: ['bad', '✕'], unverified: ['', '?'], skipped: ['', '–']};

function mark(result) {
  const [tone, symbol] = marks[result] ?? marks.skipped;
  return html(`span.mark.${tone}`, {role: 'img', 'aria-label': result, title: result}, symbol);
}

function stage({categoryName, checks}) {
  const count = result => checks.filter(check => (check.unverified ? 'unverified' : check.result) === result).length;
  const worst = ['error', 'warning', 'unverified', 'success'].find(count) ?? 'skipped';
  const tally = [
    count('error') && `${count('error')} failed`, count('warning') && plural(count('warning'), 'warning'),
    count('success') && `${count('success')} passed`, count('unverified') && `${count('unverified')} not verified`,
    count('skipped') && `${count('skipped')} skipped`,
  ].filter(Boolean).join(', ');
  const line = check => html('li', mark(check.result), html('span', check.error && 'Expected: ', check.description, html('small', check.reason ?? check.note)));
  return html('details.stage', {'data-key': categoryName},
    html('summary', mark(worst), html('span', html('strong', stageNames[categoryName] ?? categoryName), html('small', tally))),
    html('ul', checks.map(line)));
}

// problems returns the checks that failed or warned.
export const problems = report => report.categories.flatMap(({categoryName, checks}) =>
  checks.filter(check => check.error).map(check => ({...check, stage: stageNames[categoryName] ?? categoryName})));

// A check's description says what holds when it passes, so the heading of a problem is its cause.
function problem(check, next) {
  const [cause, ...more] = check.error.split('\n');
  return html('div', {'data-key': check.id}, notice(marks[check.result][0], `${check.result === 'error' ? 'Failed' : 'Warning'}: ${cause}`,
    more.length > 0 && html('p.cause', more.join('\n')), html('small', `${check.stage}, check ${check.id}`),
    check.fix && check.fix.join() !== next?.join() && commands(check.fix)));
}

export const install = report => [
  html('div.stages', report.categories.map(stage)),
  html('div.problems', problems(report).map(check => problem(check, report.next))),
  report.next?.length > 0 && html('div.next', html('strong', 'Next step'), commands(report.next)),
];

const certificateNames = {
  'trust-anchor': 'Trust anchor', 'identity-issuer': 'Identity issuer', 'webhook-ca': 'Webhook CA',
  'webhook-serving': 'Webhook servers', 'mesh-serving': 'Mesh servers', proxy: 'Proxies',
};

function certificate(stat) {
  const end = Date.parse(stat.notAfter), left = end - Date.now(), share = Math.min(1, Math.max(0, left / (end - Date.parse(stat.notBefore)) || 0));
  // The thresholds are those of the alert rules.
  const tone = share < 0.1 && left < 7 * 864e5 ? 'bad' : stat.refreshFailing || share < 0.2 && left < 30 * 864e5 ? 'warn' : 'good';
  return html('li', {'data-key': stat.name},
    html('div.line', html('span', certificateNames[stat.name] ?? stat.name),
      html(tone === 'good' ? 'span' : `strong.${tone}`, left > 0 ? `${span(left)} left` : `expired ${span(-left)} ago`)),
    svg('svg', {class: `life ${tone}`, 'aria-hidden': 'true'}, svg('rect', {width: `${(share * 100).toFixed(1)}%`, height: '100%'})),
    html('small', stat.notAfter.slice(0, 16).replace('T', ' '), ' UTC'),
    stat.refreshFailing && html('small.warn', 'Its successor cannot be read; see the checks.'));
}

export function certificates(stats) {
  if (!stats.length) return html('p.empty', 'Prometheus has not scraped the control plane yet.');
  const order = Object.keys(certificateNames);
  return html('ul.certificates', stats.toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name)).map(certificate));
}
