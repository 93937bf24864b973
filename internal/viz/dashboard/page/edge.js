// The page of the calls from one caller to one callee.
import {html} from './dom.js';
import {parameter, timeWindow, keyOf, objectOf, fromKey, toKey, unmeshed, external} from './address.js';
import {metrics, section, notice, failed} from './parts.js';
import {chosenNamespace} from './header.js';
import {live} from './live.js';
import {policyOf, policySections, refusals} from './policy.js';
import {routeTable, trafficTiles, mtlsTile, edgeEnds, objectLink, hasPage, turnedAway, securityBadge} from './traffic.js';
import {heading, badLink, noFigures} from './workload.js';

// mayBeFrom says whether a refusal can be of this caller. A server's proxy knows a caller by its ServiceAccount, and not by its workload.
function mayBeFrom(row, from, edge) {
  if (!row.identity) return !from || edge.plaintext;
  return Boolean(from) && row.caller?.namespace === from.namespace && (hasPage(from) || row.caller.name === from.name);
}

function details(from, to, edge) {
  const refused = to && edge && turnedAway(edge) > 0 && metrics('authzstats', {...to, refused: true}), policy = to && policyOf(to);
  const routes = hasPage(from) && to && metrics('routestats', {...from, outbound: true, to: keyOf(to)});
  return [
    refused && section({id: 'refusals', title: 'What is refused, and why', note: hasPage(from) && `Of callers in namespace ${from.namespace}`}, [refused],
      () => refusals(refused.items.filter(row => mayBeFrom(row, from, edge)), policy, from)),
    routes && section({id: 'routes', title: 'Routes', note: 'As the caller counts them'}, [routes],
      () => routes.items.length > 0 && routeTable('routes', routes.items)),
  ];
}

// requests taps the caller if it can, since only a caller's proxy can pick out one edge.
function requests(from, to) {
  if (hasPage(from)) return live(from, to, !to && `All requests of ${from.name}`);
  return to && live(to, null, `All requests of ${to.name}`);
}

export function edgePage() {
  const [fromText, toText] = [parameter('from'), parameter('to')], [from, to] = [objectOf(fromText), objectOf(toText)];
  const valid = (from || fromText === unmeshed) && (to || toText.split(':')[0] === external) && (hasPage(from) || to);
  if (!valid) return badLink('an edge', '?from=shop/deployment/web&to=shop/deployment/api');
  // Either end's namespace lists the edge, and the user may be allowed to read only the one that is chosen.
  const asked = hasPage(from) && (!to || to.kind === 'service' || from.namespace === chosenNamespace()) ? from : to;
  const edges = metrics('edgestats', asked), edge = edges.items?.find(each => fromKey(each) === fromText && toKey(each) === toText);
  const ends = edgeEnds({from, to, host: toText.slice(external.length + 1)}), title = ends.map(end => end.name).join(' → ');
  const end = (word, {object, detail}) => html('span.end', `${word} `, object ? [`${object.kind} `, objectLink(object), ` in ${object.namespace}`] : detail);
  const summary = section({id: 'summary'}, [edges], () => edge
    ? html('div.tiles', trafficTiles(edge, 'sent'), mtlsTile(edge, 'Mutual TLS', edge.plaintext ? 'there was plaintext' : 'no plaintext'))
    : notice('', `There have been no such calls in the last ${timeWindow()}`, html('p', 'A longer window may have some.')));
  return {title, content: [
    heading(title, end('From', ends[0]), end(to ? 'to' : 'to an address that is', ends[1]), edge && securityBadge(edge)),
    failed(edges) ? noFigures(edges.error) : [summary, details(from, to, edge)], requests(from, to), to && policySections(to, from),
  ]};
}
