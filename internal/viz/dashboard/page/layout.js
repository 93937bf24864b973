// Lays a graph out in columns, callers to the left, in the steps of Sugiyama's method. The result depends only on
// the order of the nodes and links given, so the graph holds still while its figures change.

const laneHeight = 4, sweeps = 8;

// orient gives each link a left and a right end. In a cycle, the call that leads back toward the graph's entry runs from right to left.
function orient(nodes, links) {
  const calls = Map.groupBy(links, link => link.from), called = new Set(links.map(link => link.to));
  // A Set visits what is added to it on the way, so this is a breadth-first search.
  const reach = starts => {
    const found = new Set(starts);
    for (const node of found) for (const link of calls.get(node) ?? []) found.add(link.to);
    return found;
  };
  const rank = new Map([...new Set([...reach(nodes.filter(node => !called.has(node))), ...nodes])].map((node, i) => [node, i]));
  for (const link of links) {
    const back = rank.get(link.to) < rank.get(link.from) && reach([link.to]).has(link.from);
    [link.left, link.right] = back ? [link.to, link.from] : [link.from, link.to];
  }
}

// assignColumns puts each node in the first column past its callers that has room.
function assignColumns(nodes, links, mostInColumn) {
  const incoming = Map.groupBy(links, link => link.right), columns = [];
  const place = node => {
    if (node.column !== undefined) return node.column;
    node.column = 1 + Math.max(-1, ...(incoming.get(node) ?? []).map(link => place(link.left)));
    while (columns[node.column]?.length >= mostInColumn) node.column++;
    (columns[node.column] ??= []).push(node);
    return node.column;
  };
  nodes.forEach(place);
  return columns;
}

// addLanes gives each link a way between the nodes of the columns that it crosses. Links from one node share their lanes.
function addLanes(columns, links) {
  for (const link of links) {
    link.stops = [link.left];
    for (let x = link.left.column + 1; x < link.right.column; x++) {
      let lane = columns[x].find(item => item.laneOf === link.left);
      if (!lane) columns[x].push(lane = {laneOf: link.left, column: x, height: laneHeight, before: new Set(), after: new Set()});
      link.stops.push(lane);
    }
    link.stops.push(link.right);
    link.stops.slice(1).forEach((stop, i) => {
      stop.before.add(link.stops[i]);
      link.stops[i].after.add(stop);
    });
  }
}

// settle moves the items of a column as near to their targets as they can be without overlapping, by pooling adjacent violators.
function settle(items, gap) {
  const pools = [];
  let offset = 0;
  items.forEach((item, i) => {
    const previous = items[i - 1];
    if (previous) offset += (previous.height + item.height) / 2 + (previous.laneOf || item.laneOf ? gap / 3 : gap);
    item.offset = offset;
    let pool = {items: [item], sum: item.target - offset};
    while (pools.length && pools.at(-1).sum / pools.at(-1).items.length > pool.sum / pool.items.length) {
      const above = pools.pop();
      pool = {items: [...above.items, ...pool.items], sum: above.sum + pool.sum};
    }
    pools.push(pool);
  });
  for (const pool of pools) for (const item of pool.items) item.y = pool.sum / pool.items.length + item.offset;
}

// layout sets the column and the middle, y, of each node, and the stops of each link from left to right. It returns the size of the whole.
export function layout(nodes, links, {height, gap, mostInColumn}) {
  for (const node of nodes) Object.assign(node, {height, before: new Set(), after: new Set()});
  const between = links.filter(link => link.from !== link.to);
  orient(nodes, between);
  const columns = assignColumns(nodes, between, mostInColumn);
  addLanes(columns, between);
  const all = columns.flat();
  for (const item of all) item.y = 0;
  // Each sweep draws the items toward their neighbours on one side, which untangles most crossings.
  for (let sweep = 0; sweep <= sweeps; sweep++) {
    for (const items of sweep % 2 ? columns.toReversed() : columns) {
      for (const item of items) {
        const neighbours = [...sweep % 2 ? item.after : item.before];
        item.target = neighbours.length ? neighbours.reduce((sum, other) => sum + other.y, 0) / neighbours.length : item.y;
      }
      settle(items.sort((a, b) => a.target - b.target), gap);
    }
  }
  const top = Math.min(...all.map(item => item.y - item.height / 2));
  for (const item of all) item.y = Math.round(item.y - top);
  return {columns: columns.length, height: Math.max(...all.map(item => item.y + item.height / 2))};
}
