// The graph of who calls whom.
import {html, svg} from './dom.js';
import {parameter, here, timeWindow, keyOf, fromKey, toKey, workloadView, edgeView} from './address.js';
import {percent, rate, health, plural} from './format.js';
import {layout} from './layout.js';
import {filterBox, matcher} from './table.js';
import {edgeEnds, hasPage, onlyTCP, troubled, turnedAway, describeEdge} from './traffic.js';

const maxEdges = 200, margin = 14;

// Past roomyUpTo nodes, each takes one line.
const roomyUpTo = 16;
const roomy = {width: 160, height: 44, gap: 20, mostInColumn: 8, letters: 18};
const compact = {width: 136, height: 24, gap: 12, mostInColumn: 18, letters: 19};

function connect(stats, edges) {
  const known = new Map(stats.map(stat => [keyOf(stat.object), stat])), nodes = new Map();
  const node = (key, end) => nodes.get(key) ?? nodes.set(key, {key, ...end, stat: known.get(key)}).get(key);
  const links = edges.map(edge => ({edge, key: `${fromKey(edge)} ${toKey(edge)}`, ends: edgeEnds(edge)}))
    .sort((a, b) => a.key.localeCompare(b.key))
    .map(link => ({...link, from: node(fromKey(link.edge), link.ends[0]), to: node(toKey(link.edge), link.ends[1])}));
  return {nodes: [...nodes.values()], links};
}

// course is the path of a link. One that runs from right to left is set a little lower, clear of a link the other way.
function course(link, box, x) {
  if (link.from === link.to) {
    const [right, top] = [x(link.from) + box.width, link.from.y - box.height / 2];
    return `M${right},${top + 8}c20,0 6,-28 -14,-18q-6,3 -7,9`;
  }
  const forward = link.left === link.from, stops = forward ? link.stops : link.stops.toReversed(), drop = forward ? 0 : 7;
  const [entry, exit] = forward ? [0, box.width] : [box.width, 0];
  let at = [x(stops[0]) + exit, stops[0].y + drop], path = `M${at}`;
  for (const stop of stops.slice(1)) {
    const next = [x(stop) + entry, stop.y + (stop.laneOf ? 0 : drop)], middle = (at[0] + next[0]) / 2;
    path += `C${middle},${at[1]} ${middle},${next[1]} ${next}`;
    at = [x(stop) + exit, next[1]];
    if (stop.laneOf) path += `H${at[0]}`;
  }
  return path;
}

const toneOf = edge => troubled(edge) ? 'bad' : edge.plaintext ? 'warn' : 'calm';

// An edge is left out of the Tab order, since the table of edges has the same link.
function drawLink(link, d) {
  const {edge, from, to} = link, tone = toneOf(edge), width = Math.min(3.5, 1.2 + Math.log10(1 + edge.requestRate) / 2).toFixed(1);
  return svg('a', {class: `edge ${tone}`, href: edgeView(edge), tabindex: -1, 'data-key': link.key, 'data-from': from.key, 'data-to': to.key},
    svg('title', {}, `${from.name} to ${to.name}: ${describeEdge(edge)}`),
    svg('path', {class: 'target', d}),
    svg('path', {class: `stroke ${edge.plaintext ? 'dashed' : ''}`, d, 'stroke-width': width, 'marker-end': `url(#arrow-${tone})`}));
}

const cut = (text, length) => text.length > length ? `${text.slice(0, Math.ceil(length / 2))}…${text.slice(1 - Math.floor(length / 2))}` : text;

function drawNode(node, box, left, ambiguous) {
  const {key, name, detail, object, stat} = node, tone = health(stat?.successRate);
  // Of a workload in a namespace that is not shown, nothing is known but its name.
  const kind = !object || stat?.meshedPods === 0 ? 'unmeshed' : stat ? '' : 'elsewhere';
  const figure = tone ? percent(stat.successRate) : stat && onlyTCP(stat) ? 'TCP' : '';
  const figureAt = y => svg('text', {class: `figure ${tone}`, x: box.width - 9, y, 'text-anchor': 'end'}, figure);
  const alarming = tone === 'warn' || tone === 'bad';
  const texts = box === roomy
    ? [svg('text', {class: 'title', x: 11, y: 19}, cut(name, box.letters)), svg('text', {x: 11, y: 35}, cut(detail, figure ? 16 : 25)), figureAt(35)]
    : [svg('text', {class: 'title', x: 8, y: 16}, cut(ambiguous ? `${name}.${detail}` : name, box.letters - (alarming ? 7 : 0))), alarming && figureAt(16)];
  const label = `${name} (${detail})${tone && `: ${rate(stat.requestRate)} requests/s, ${figure} succeed`}`;
  return svg(hasPage(object) ? 'a' : 'g', {
    class: `node ${kind} ${alarming ? tone : ''}`, 'data-key': key, href: hasPage(object) && workloadView(object),
    transform: `translate(${left},${node.y - box.height / 2})`,
  }, svg('title', {}, label), svg('rect', {width: box.width, height: box.height, rx: 7}), texts);
}

function picture(stats, edges) {
  const {nodes, links} = connect(stats, edges), box = nodes.length > roomyUpTo ? compact : roomy;
  const {columns, height} = layout(nodes, links, box), named = Map.groupBy(nodes, node => node.name);
  const room = document.querySelector('main').clientWidth - 84 - 2 * margin;
  const gap = Math.floor(Math.max(40, Math.min(130, (room - columns * box.width) / (columns - 1 || 1)))), x = item => item.column * (box.width + gap);
  const size = {width: columns * (box.width + gap) - gap + 2 * margin, height: height + 2 * margin};
  // A wide graph shrinks a little to fit, and scrolls rather than become too small to read.
  const scale = Math.max(0.8, Math.min(1, (room + 2 * margin) / size.width));
  const arrow = tone => svg('marker', {
    id: `arrow-${tone}`, class: tone, viewBox: '0 0 10 10', refX: 9, refY: 5, markerUnits: 'userSpaceOnUse', markerWidth: 9, markerHeight: 9, orient: 'auto',
  }, svg('path', {d: 'M0,0L10,5L0,10Z'}));
  // Links share lanes, so those in trouble are drawn last, on top.
  const tones = ['calm', 'warn', 'bad'], depth = link => tones.indexOf(toneOf(link.edge));
  return html('div.scroll.canvas', {tabindex: 0, role: 'region', 'aria-label': 'Graph of calls'},
    svg('svg', {
      class: box === compact ? 'graph compact' : 'graph', width: Math.floor(size.width * scale), height: Math.floor(size.height * scale),
      viewBox: `${-margin} ${-margin} ${size.width} ${size.height}`,
    },
      svg('defs', {}, tones.map(arrow)),
      svg('g', {class: 'edges'}, links.toSorted((a, b) => depth(a) - depth(b)).map(link => drawLink(link, course(link, box, x)))),
      svg('g', {class: 'nodes'},
        nodes.toSorted((a, b) => a.column - b.column || a.y - b.y).map(node => drawNode(node, box, x(node), named.get(node.name).length > 1)))));
}

// graph draws the edges that pass the filter. With skipTo, the id of the next section, it has controls, for a graph that may be large.
export function graph(stats, edges, skipTo) {
  if (!edges.length) return html('p.empty', `No meshed pod has called or been called in the last ${timeWindow()}.`);
  const matches = matcher('graph'), onlyTrouble = Boolean(parameter('trouble'));
  const kept = edges.filter(edge => edgeEnds(edge).some(end => matches(`${end.name} ${end.detail}`)) && (!onlyTrouble || toneOf(edge) !== 'calm'));
  const shown = kept.toSorted((a, b) => troubled(b) - troubled(a) || b.plaintext - a.plaintext || b.requestRate - a.requestRate).slice(0, maxEdges);
  const key = (tone, text) => html('span', svg('svg', {class: tone, width: 24, height: 8, 'aria-hidden': 'true'},
    svg('path', {class: `stroke ${tone === 'warn' ? 'dashed' : ''}`, d: 'M0,4h24', 'stroke-width': 2})), text);
  return [
    skipTo && html('div.tools',
      html('button', {type: 'button', 'aria-pressed': String(onlyTrouble), 'data-replace': here({trouble: onlyTrouble ? '' : '1'})}, 'Only trouble'),
      filterBox('graph', 'graph'), html('a.skip', {href: `${here({})}#${skipTo}`}, 'Skip the graph')),
    shown.length ? picture(stats, shown) : html('p.empty', 'No edge matches.'),
    html('p.legend', key('calm', 'mutual TLS'), key('warn', 'plaintext'), key('bad', edges.some(turnedAway) ? 'failing or refused' : 'failing'),
      html('span', shown.length < edges.length ? `Showing ${shown.length} of ${plural(edges.length, 'edge')}.` : 'Click a workload or an edge to open it.'),
      kept.length > maxEdges && html('span', 'Those in trouble come first. Filter to find the others.')),
  ];
}

// highlight lights the node or edge that the user points at or has focused, with its neighbours. The rest of the graph fades.
export function highlight(target) {
  const item = target.closest?.('.graph .node, .graph .edge'), key = item?.dataset.key;
  for (const node of document.querySelectorAll('[data-lit]')) node.removeAttribute('data-lit');
  if (!item) return;
  const whole = item.closest('.graph');
  const edges = [...whole.querySelectorAll('.edge')].filter(edge => edge === item || edge.dataset.from === key || edge.dataset.to === key);
  const ends = new Set(edges.flatMap(edge => [edge.dataset.from, edge.dataset.to]));
  for (const node of [...edges, ...[...whole.querySelectorAll('.node')].filter(each => ends.has(each.dataset.key))]) node.setAttribute('data-lit', '');
}
