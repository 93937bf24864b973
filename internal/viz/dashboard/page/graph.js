import {html, svg, percent, rate, health, keyOf} from './dom.js';

const maxEdges = 80, box = {width: 150, height: 44}, gap = {x: 74, y: 22}, margin = 8;

// link turns edges into nodes that know their callers.
function link(stats, edges) {
  const known = new Map(stats.map(stat => [keyOf(stat.object), stat])), nodes = new Map();
  const node = (object, name, detail) => {
    const key = object ? keyOf(object) : name;
    if (!nodes.has(key)) nodes.set(key, {name: object?.name ?? name, detail: object?.namespace ?? detail, stat: known.get(key), outside: !object, callers: []});
    return nodes.get(key);
  };
  const links = edges.map(edge => ({edge, from: node(edge.from, 'Unmeshed', 'callers with no proxy'), to: node(edge.to, 'External', 'not a pod in scope')}));
  for (const {from, to} of links) to.callers.push(from);
  return {nodes: [...nodes.values()], links};
}

// arrange puts each node one column to the right of its callers, and near their rows. A call that closes a cycle is ignored.
function arrange(nodes) {
  const column = node => {
    if (node.column === undefined) {
      node.column = -1;
      node.column = 1 + Math.max(-1, ...node.callers.map(column));
    }
    return node.column;
  };
  const columns = [];
  for (const node of nodes) (columns[column(node)] ??= []).push(node);
  const tallest = Math.max(...columns.map(members => members.length));
  columns.forEach((members, x) => {
    for (const node of members) {
      const placed = node.callers.filter(caller => caller.y !== undefined);
      node.pull = placed.reduce((sum, caller) => sum + caller.y, 0) / (placed.length || 1);
    }
    members.sort((a, b) => a.pull - b.pull).forEach((node, y) => {
      node.x = margin + x * (box.width + gap.x);
      node.y = margin + gap.y + (y + (tallest - members.length) / 2) * (box.height + gap.y);
    });
  });
  return {width: columns.length * (box.width + gap.x) - gap.x + 2 * margin, height: tallest * (box.height + gap.y) + gap.y + 2 * margin};
}

// route joins two nodes. In each column on the way it passes above a node that it would otherwise hide behind.
function route(from, to, nodes) {
  const middle = node => node.y + box.height / 2;
  if (to.x <= from.x) {
    const [x1, x2] = [from.x + box.width * 0.7, to.x + box.width * 0.3], top = Math.min(from.y, to.y) - gap.y;
    return `M${x1},${from.y}C${x1},${top} ${x2},${top} ${x2},${to.y - 1}`;
  }
  let at = [from.x + box.width, middle(from)], path = `M${at}`;
  const curveTo = (x, y) => { path += `C${(at[0] + x) / 2},${at[1]} ${(at[0] + x) / 2},${y} ${x},${y}`; };
  for (let x = from.x + box.width + gap.x; x < to.x; x += box.width + gap.x) {
    const inWay = nodes.find(node => node.x === x && Math.abs(middle(node) - at[1]) < (box.height + gap.y) / 2);
    const y = inWay ? middle(inWay) + (middle(to) > middle(inWay) ? 1 : -1) * (box.height + gap.y) / 2 : at[1];
    curveTo(x, y);
    path += `h${box.width}`;
    at = [x + box.width, y];
  }
  curveTo(to.x - 2, middle(to));
  return path;
}

function drawLink({edge, from, to}, nodes) {
  const kind = edge.plaintext ? 'plaintext' : 'mutual';
  const traffic = edge.requestRate ? `${rate(edge.requestRate)} requests/s, ${percent(edge.successRate)} succeed` : `${edge.connections} open connections`;
  return svg('path', {class: `edge ${kind}`, d: route(from, to, nodes), 'marker-end': `url(#${kind})`, 'stroke-width': Math.min(4, 1.25 + Math.log10(1 + edge.requestRate) / 2)},
    svg('title', {}, `${from.name} to ${to.name}: ${edge.plaintext ? 'plaintext' : 'mutual TLS'}, ${traffic}`));
}

function drawNode({name, detail, stat, outside, x, y}) {
  const cut = (text, length) => text.length > length ? `${text.slice(0, length - 1)}…` : text;
  // Of a workload in a namespace that is not shown, nothing is known but its name.
  const kind = outside || stat?.meshedPods === 0 ? 'unmeshed' : stat ? '' : 'elsewhere', success = stat?.successRate;
  return svg('g', {class: `node ${kind}`, transform: `translate(${x},${y})`},
    svg('title', {}, `${name} (${detail})`),
    svg('rect', {...box, rx: 8}),
    svg('text', {class: 'title', x: 11, y: 19}, cut(name, 17)),
    svg('text', {x: 11, y: 35}, cut(detail, success == null ? 23 : 14)),
    success != null && svg('text', {class: health(success), x: box.width - 11, y: 35, 'text-anchor': 'end'}, percent(success)));
}

export function graph(stats, edges, filter) {
  if (!edges.length) return html('p.empty', `No meshed pod has called or been called in the last ${filter.window}.`);
  const shown = edges.length <= maxEdges ? edges : edges.toSorted((a, b) => b.plaintext - a.plaintext || b.requestRate - a.requestRate).slice(0, maxEdges);
  const {nodes, links} = link(stats, shown), size = arrange(nodes);
  const arrow = id => svg('marker', {id, class: id, viewBox: '0 0 10 10', refX: 8, refY: 5, markerUnits: 'userSpaceOnUse', markerWidth: 10, markerHeight: 10, orient: 'auto'},
    svg('path', {d: 'M0,0L10,5L0,10Z'}));
  const key = kind => svg('svg', {width: 26, height: 8}, svg('path', {class: `key ${kind}`, d: 'M0,4h26', 'stroke-width': 2}));
  return [
    html('div.scroll.canvas', svg('svg', {...size, role: 'img', 'aria-label': 'Calls between workloads. The command linkerd edges lists them as text.'},
      svg('defs', {}, arrow('mutual'), arrow('plaintext')), links.map(each => drawLink(each, nodes)), nodes.map(drawNode))),
    html('p.legend', html('span', key('mutual'), 'mutual TLS'), html('span', key('plaintext'), 'plaintext'),
      shown !== edges && html('span', `Showing ${maxEdges} of ${edges.length} edges: plaintext first, then the busiest. Name a namespace to see the others.`)),
  ];
}
