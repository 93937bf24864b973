import {html, notice, commands, plural} from './dom.js';

const stageNames = {
  'kubernetes-api': 'Kubernetes', pre: 'Pre-checks', setup: 'Setup', cni: 'CNI', 'control-plane': 'Control plane', 'data-plane': 'Data plane',
};
const marks = {success: ['good', '✓'], warning: ['warn', '!'], error: ['bad', '✕'], unverified: ['', '?'], skipped: ['', '–']};

function mark(result) {
  const [tone, symbol] = marks[result] ?? marks.skipped;
  const node = html(`span.mark.${tone}`, symbol);
  node.title = result;
  return node;
}

function stage({categoryName, checks}, opened) {
  const count = result => checks.filter(check => (check.unverified ? 'unverified' : check.result) === result).length;
  const worst = ['error', 'warning', 'unverified', 'success'].find(count) ?? 'skipped';
  const tally = [
    count('error') && `${count('error')} failed`, count('warning') && plural(count('warning'), 'warning'),
    count('success') && `${count('success')} passed`, count('unverified') && `${count('unverified')} not verified`, count('skipped') && `${count('skipped')} skipped`,
  ].filter(Boolean).join(', ');
  const details = html('details.stage',
    html('summary', mark(worst), html('span', html('strong', stageNames[categoryName] ?? categoryName), html('small', tally))),
    html('ul', checks.map(check => html('li', mark(check.result), html('span', check.description, html('small', check.reason ?? check.note))))));
  details.dataset.stage = categoryName;
  details.open = opened.has(categoryName);
  return details;
}

// install draws the report of `linkerd check`, or says where to get one.
export function install(report, opened) {
  if (!report) {
    return notice('', 'The checks need a user to run as',
      html('p', 'This copy of the page runs in the cluster. For the same page with the checks of each stage, run:'), commands(['linkerd dashboard']));
  }
  const problems = report.categories.flatMap(category => category.checks).filter(check => check.error);
  return [
    html('div.stages', report.categories.map(category => stage(category, opened))),
    ...problems.map(check => notice(marks[check.result][0], `${check.result === 'error' ? 'Failed' : 'Warning'}: ${check.description} (${check.id})`,
      html('p.cause', check.error), check.fix && check.fix.join() !== report.next?.join() && commands(check.fix))),
    report.next?.length > 0 && html('div.next', html('strong', 'Next step'), commands(report.next)),
  ];
}

const certificateNames = {
  'trust-anchor': 'Trust anchor', 'identity-issuer': 'Identity issuer', 'webhook-ca': 'Webhook CA',
  'webhook-serving': 'Webhook servers', 'mesh-serving': 'Mesh servers', proxy: 'Proxies',
};

function span(ms) {
  const units = [[730 * 864e5, 365 * 864e5, 'year'], [2 * 864e5, 864e5, 'day'], [72e5, 36e5, 'hour'], [12e4, 6e4, 'minute'], [0, 1e3, 'second']];
  const [, size, unit] = units.find(([from]) => ms >= from);
  return plural(Math.round(ms / size), unit);
}

function certificate(stat, now) {
  const end = Date.parse(stat.notAfter), left = end - now, share = Math.min(1, Math.max(0, left / (end - Date.parse(stat.notBefore))));
  // The thresholds are those of the alert rules.
  const tone = share < 0.1 && left < 7 * 864e5 ? 'bad' : stat.refreshFailing || share < 0.2 && left < 30 * 864e5 ? 'warn' : 'good';
  const bar = html(`div.${tone}`);
  bar.style.width = `${share * 100}%`;
  return html('li',
    html('div.line', html('span', certificateNames[stat.name] ?? stat.name, html('small', stat.notAfter.slice(0, 16).replace('T', ' '), ' UTC')),
      html(tone === 'good' ? 'span' : `strong.${tone}`, left > 0 ? `${span(left)} left` : `expired ${span(-left)} ago`)),
    html('div.life', bar),
    stat.refreshFailing && html('small.warn', 'Its successor cannot be read; see the checks.'));
}

export function certificates(stats, now) {
  if (!stats.length) return html('p.empty', 'Prometheus has not scraped the control plane yet.');
  const order = Object.keys(certificateNames);
  return html('ul.certificates', stats.toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name)).map(stat => certificate(stat, now)));
}
