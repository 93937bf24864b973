// The first view: the whole mesh, or one namespace.
import {html} from './dom.js';
import {here, view, timeWindow, keyOf, workloadView, edgeView, fromKey, toKey} from './address.js';
import {read} from './data.js';
import {percent, rate, health, failing, plural, total, share} from './format.js';
import {about, metrics, section, notice, commands, linkerd, badge, tile, failure, failed, needsUser} from './parts.js';
import {namespaces, chosenNamespace} from './header.js';
import {graph} from './graph.js';
import {install, problems, certificates} from './install.js';
import {callerName} from './policy.js';
import {workloadTable, edgeTable, routeTable, refusedTile, turnedAway, isNamedRoute, edgeEnds} from './traffic.js';

const maxAttention = 8;

function summary(stats, edges) {
  const requests = total(stats, stat => stat.requestRate), success = share(stats, 'successRate');
  const meshed = total(stats, stat => stat.meshedPods), unscraped = meshed - total(stats, stat => stat.scrapedPods);
  const plaintext = edges.filter(edge => edge.plaintext).length;
  return html('div.tiles',
    tile('Success rate', percent(success), health(success), requests ? `${plural(stats.filter(failing).length, 'workload')} below 99%` : 'no requests'),
    tile('Requests per second', rate(requests), '', 'received by meshed pods'),
    refusedTile(total(stats, turnedAway), total(stats, stat => stat.rateLimited)),
    tile('Edges under mutual TLS', edges.length ? `${edges.length - plaintext} of ${edges.length}` : '–', plaintext ? 'warn' : edges.length ? 'good' : '',
      edges.length ? `${plaintext || 'none'} in plaintext` : 'no edges'),
    tile('Meshed pods', `${meshed} of ${total(stats, stat => stat.pods)}`, '',
      unscraped > 0 ? `${unscraped} not scraped` : `in ${plural(stats.length, 'workload')}`));
}

// broken says that requests fail for some other reason than refusal, which has lines of its own.
// The counts are rounded, and come from proxies that are scraped at different moments, so they get some slack.
function broken({successRate, requests, refused, rateLimited}) {
  const explained = refused + rateLimited > 0 ? (1.1 * (refused + rateLimited) + 1) / requests : 0;
  return successRate != null && failing({successRate: successRate + explained});
}

const described = object => `${object.kind} ${object.name} in ${object.namespace}`;

// attention lists what is wrong, each with a link to the view that says more.
function attention({stats, edges, routes, refusals, report}) {
  const item = (key, tone, label, href, text, figure) => html('li', {'data-key': key}, badge(tone, label), html('a', {href}, text), html('span.quiet', figure));
  const failure = (key, traffic, href, text) => item(key, health(traffic.successRate), 'Failing', href, text, `${percent(traffic.successRate)} succeed`);
  const byCaller = Map.groupBy(refusals, row => [keyOf(row.object), row.identity, row.outcome === 'rate-limited'].join(' '));
  const reported = new Set(stats.filter(failing).map(stat => keyOf(stat.object)));
  const checks = report ? problems(report) : [];
  const groups = [
    routes.filter(route => isNamedRoute(route) && broken(route)).map(route =>
      failure(`${keyOf(route.object)} ${route.route}`, route, workloadView(route.object), `Route ${route.route} of ${described(route.object)}`)),
    stats.filter(broken).map(stat => failure(keyOf(stat.object), stat, workloadView(stat.object), `Requests to ${described(stat.object)}`)),
    // A callee that is down, unmeshed or in another namespace has no figures of its own here.
    edges.filter(edge => broken(edge) && !reported.has(toKey(edge))).map(edge =>
      failure(`${fromKey(edge)} ${toKey(edge)}`, edge, edgeView(edge), `Calls from ${edgeEnds(edge).map(end => end.name).join(' to ')}`)),
    [...byCaller].map(([key, rows]) => item(key, ...rows[0].outcome === 'rate-limited' ? ['warn', 'Rate-limited'] : ['bad', 'Refused'],
      workloadView(rows[0].object), `Calls from ${callerName(rows[0])} to ${described(rows[0].object)}`, `${total(rows, row => row.count)} in ${timeWindow()}`)),
    checks.length ? [item('checks', checks.some(check => check.result === 'error') ? 'bad' : 'warn', 'Install', `${here({})}#install`,
      `linkerd check has found ${plural(checks.length, 'problem')}`)] : [],
  ];
  // Each kind of trouble gets its turn, so that many of one kind hide none of another.
  const all = groups.flat(), turns = groups.flatMap(group => group.map((node, turn) => ({node, turn})));
  const inTurn = new Set(turns.sort((a, b) => a.turn - b.turn).slice(0, maxAttention).map(each => each.node));
  return all.length > 0 && [
    html('ul.attention', all.filter(node => inTurn.has(node))),
    all.length > maxAttention && html('p.more', `And ${all.length - maxAttention} more. The tables below list trouble first.`),
  ];
}

const injecting = command => [commands([command]), html('p.quiet', 'If the install has no webhook, add --manual to inject.')];

const namespaceLink = name => html('a', {href: view({namespace: name})}, name);

// misspelt returns a notice if the namespace is not among those that are known.
function misspelt(namespace) {
  const known = read('namespaces', {near: namespace}, {every: 30_000}).data;
  if (!namespace || !known || known.source === 'context' || known.items.includes(namespace)) return null;
  return notice('warn', known.source === 'cluster' ? `There is no namespace ${namespace}` : `The mesh sees no pods in a namespace ${namespace}`,
    html('p', known.nearest && ['Did you mean ', namespaceLink(known.nearest), '? '],
      'Choose one at the top of the page, or see ', html('a', {href: view({namespace: ''})}, 'all namespaces'), '.'));
}

function unavailable(error, namespace) {
  const own = namespaces()?.context;
  return failure(error, 'the metrics', error.status === 403 && html('p',
    namespace ? `Check the spelling of ${namespace}. ` : 'This view is of all namespaces. Choose one at the top of the page. ',
    own && own !== namespace && ['The namespace of your kubeconfig is ', namespaceLink(own), '.']));
}

function workloads(stats, namespace) {
  if (!stats.length) {
    return html('div.empty',
      html('p', `There are no workloads to show${namespace && ` in namespace ${namespace}`}. Deploy an application with a proxy:`),
      injecting(`${linkerd('inject', 'app.yaml')} | kubectl apply -f -`));
  }
  return [
    workloadTable('workloads', stats),
    !stats.some(stat => stat.meshedPods) && html('div.advice', html('strong', 'Add them to the mesh'),
      injecting(`kubectl get deploy -n ${namespace || 'NAMESPACE'} -o yaml | ${linkerd('inject', '-')} | kubectl apply -f -`)),
  ];
}

// definedRoutes keeps the Services and Servers that have routes. For any other, the table of workloads says the same.
function definedRoutes(ofServices, served) {
  const routed = new Set(ofServices.filter(isNamedRoute).map(route => keyOf(route.object)));
  return [...ofServices.filter(route => routed.has(keyOf(route.object))), ...served.filter(route => route.port && isNamedRoute(route))];
}

function traffic(namespace, report) {
  const stats = metrics('workloadstats', {namespace, history: true});
  // One cause is told once, and not in every section.
  const problem = !stats.items?.length && (misspelt(namespace) ?? (failed(stats) && unavailable(stats.error, namespace)));
  if (problem) return [html('section.bare', {id: 'summary', 'data-state': 'error'}, problem)];
  const edges = metrics('edgestats', {namespace}), refusals = metrics('authzstats', {namespace, refused: true});
  const ofServices = metrics('routestats', {namespace, kind: 'service'}), served = metrics('routestats', {namespace});
  const routes = definedRoutes(ofServices.items ?? [], served.items ?? []), expiry = metrics('certificatestats', {namespace});
  // An empty answer may be for a misspelt namespace, so advice waits for the list of them.
  const spelling = namespace && stats.items?.length === 0 ? [read('namespaces', {near: namespace}, {every: 30_000})] : [];
  return [[
    section({id: 'summary'}, [stats, edges], () => summary(stats.items, edges.items)),
    section({id: 'attention', title: 'Needs attention', optional: true, subject: 'what is failing or refused'}, [stats, edges, refusals, ofServices, served],
      () => attention({stats: stats.items, edges: edges.items, routes, refusals: refusals.items, report})),
    section({id: 'graph', title: 'Who calls whom'}, [stats, edges], () => graph(stats.items, edges.items, 'workloads')),
    section({id: 'workloads', title: 'Workloads', note: 'What each one receives, except in the last column'}, [stats, ...spelling],
      () => workloads(stats.items, namespace)),
    section({id: 'routes', title: 'Routes'}, [ofServices, served], () => routes.length ? routeTable('routes', routes, 'Of')
      : html('p.empty', 'No request has matched a route. An HTTPRoute, a GRPCRoute or a ServiceProfile splits the figures of a Service by route.')),
    section({id: 'edges', title: 'Edges', note: 'One row for each caller and callee'}, [edges],
      () => edges.items.length > 0 && edgeTable('edges', edges.items)),
  ], section({id: 'certificates', title: 'Certificates', subject: 'the certificates'}, [expiry], () => certificates(expiry.items))];
}

export function overview() {
  const plane = about(), checks = plane.data?.hasChecks ? read('checks', {}, {every: 30_000}) : plane;
  const namespace = chosenNamespace(), title = namespace ? `Namespace ${namespace}` : 'All namespaces';
  const [sections, expiry] = traffic(namespace, plane.data?.hasChecks && checks.data);
  return {title, content: [
    html('h1.unseen', {tabindex: -1}, title), sections,
    section({id: 'install', title: 'Install', subject: 'the checks'}, [checks],
      () => plane.data.hasChecks ? install(checks.data) : needsUser('the checks', linkerd('check'))),
    expiry,
  ]};
}
