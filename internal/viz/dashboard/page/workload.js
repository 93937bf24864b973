// The page of one workload, pod or Service.
import {html} from './dom.js';
import {parameter, view, timeWindow, keyOf, objectOf, fromKey, toKey} from './address.js';
import {percent} from './format.js';
import {metrics, section, notice, failure, failed} from './parts.js';
import {chosenNamespace} from './header.js';
import {graph} from './graph.js';
import {live} from './live.js';
import {policyOf, policySections, refusals} from './policy.js';
import {workloadTable, edgeTable, routeTable, trafficTiles, mtlsTile, meshBadge, objectLink, isNamedRoute} from './traffic.js';

export const heading = (title, ...details) => html('div.title',
  html('nav', {'aria-label': 'Breadcrumb'}, html('a', {href: view({})}, `← ${chosenNamespace() ? `Namespace ${chosenNamespace()}` : 'All namespaces'}`)),
  html('h1', {tabindex: -1}, title), html('div.details', details));

export const badLink = (what, example) => ({title: 'Not found', content: [
  heading('Not found'), notice('warn', `This link does not name ${what}`, html('p', `It may have been cut short. A whole one ends like ${example}`)),
]});

export const noFigures = error => html('section.bare', {id: 'summary', 'data-state': 'error'}, failure(error, 'the metrics'));

const none = text => html('p.empty', `${text} in the last ${timeWindow()}.`);

function sent(stat) {
  const {plaintext, mtlsShare} = stat.sent ?? {};
  if (plaintext) return mtlsShare > 0 && mtlsShare < 1 ? `sends plaintext; ${percent(mtlsShare)} is mTLS` : 'but it sends plaintext';
  return mtlsShare == null ? 'it sends nothing' : 'all that it sends is mTLS';
}

function workloadSections(object, stats) {
  const key = keyOf(object), {namespace} = object;
  const edges = metrics('edgestats', object), refused = metrics('authzstats', {...object, refused: true}), served = metrics('routestats', object);
  const called = metrics('routestats', {...object, outbound: true});
  // Only the callers' proxies count a route that is attached to a Service.
  const ofCallers = metrics('routestats', {namespace, outbound: true, to: key});
  const attached = ofCallers.items?.filter(route => isNamedRoute(route) && route.kind !== 'ServiceProfile') ?? [];
  const pods = object.kind !== 'pod' && metrics('workloadstats', {namespace, kind: 'pod', owner: key, history: true});
  const side = (id, title, position, endKey, nobody) => section({id, title}, [edges], () => {
    const rows = edges.items.filter(edge => endKey(edge) === key);
    return rows.length ? edgeTable(id, rows, position) : none(nobody);
  });
  const policy = policyOf(object);
  return [
    section({id: 'refusals', title: 'What is refused, and why', optional: true, subject: 'the refusals'}, [refused], () => refusals(refused.items, policy)),
    section({id: 'routes', title: 'Routes that it serves', optional: true}, [served], () => served.items.length > 0 && routeTable('routes', served.items)),
    section({id: 'attached', title: 'Routes that lead to it', note: 'As its callers count them', optional: true}, [ofCallers],
      () => attached.length > 0 && routeTable('attached', attached, 'Caller')),
    section({id: 'graph', title: 'Who calls whom'}, [stats, edges], () => edges.items.length > 0 && graph(stats.items, edges.items)),
    side('callers', 'Callers', 0, toKey, 'Nobody has called it'), side('callees', 'Callees', 1, fromKey, 'It has called nobody'),
    section({id: 'called', title: 'Routes that it calls', optional: true}, [called],
      () => called.items.some(isNamedRoute) && routeTable('called', called.items)),
    pods && section({id: 'pods', title: 'Pods'}, [pods], () => pods.items.length > 0 && workloadTable('pods', pods.items, {title: 'Pod'})),
  ];
}

function serviceSections(object) {
  const namespace = chosenNamespace(), routes = metrics('routestats', object), callers = metrics('workloadstats', {namespace, to: keyOf(object)});
  return [
    section({id: 'routes', title: 'Routes', note: 'As its meshed callers count them'}, [routes],
      () => routes.items.length > 0 && routeTable('routes', routes.items)),
    section({id: 'callers', title: 'Callers', note: namespace && `In namespace ${namespace}`}, [callers],
      () => callers.items.length ? workloadTable('callers', callers.items, {title: 'Caller', charted: false, own: false})
        : none('No meshed pod has called it')),
  ];
}

export function objectPage() {
  const object = objectOf(parameter('workload'));
  if (!object) return badLink('a workload', '?workload=shop/deployment/web');
  const isService = object.kind === 'service', stats = metrics('workloadstats', {...object, history: !isService}), [stat] = stats.items ?? [];
  const title = heading(object.name, html('span', `${object.kind} in ${object.namespace}`), stat && !isService && meshBadge(stat),
    stat?.owner && stat.owner.kind !== 'pod' && html('span.owner', `of ${stat.owner.kind} `, objectLink(stat.owner)),
    isService && policyOf(object)?.data?.workloads.map(workload => html('span.owner', `served by ${workload.kind} `, objectLink(workload))));
  const absent = stats.items && !stat && !isService, unmeshed = stat?.pods > 0 && !stat.meshedPods;
  const summary = section({id: 'summary'}, [stats], () => {
    if (absent) return notice('warn', `The ${object.kind} ${object.name} has no pods in namespace ${object.namespace}`, none('Nor has it had traffic'));
    if (!stat) return notice('', `No meshed pod has called this Service in the last ${timeWindow()}`);
    if (unmeshed) return notice('', 'It has no proxy', html('p', 'So it has no figures of its own, and no policy guards it. Its callers report below.'));
    return html('div.tiles', trafficTiles(stat, 'received'), mtlsTile(stat, 'Mutual TLS, received', isService ? 'from meshed callers' : sent(stat)));
  });
  const figures = failed(stats) ? noFigures(stats.error) : [summary, !absent && (isService ? serviceSections(object) : workloadSections(object, stats))];
  return {title: object.name, content: [title, figures, !absent && !unmeshed && [!isService && live(object), policySections(object)]]};
}
