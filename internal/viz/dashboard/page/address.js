// The address holds all of the page's state, so that a link to any view can be shared.
// Every view is at the path "/", the only one to which the server lets another site link.

export const parameter = name => new URLSearchParams(location.search).get(name) ?? '';

export const timeWindow = () => parameter('window') || '1m';

function format(parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `./${query.size ? '?' : ''}${query.toString().replaceAll('%2F', '/')}`;
}

// here is the address of this view with some parameters changed. An empty value removes one.
export const here = changes => format({...Object.fromEntries(new URLSearchParams(location.search)), ...changes});

// view is the address of another view, for the same namespace and window.
export const view = parameters => format({namespace: parameter('namespace'), window: parameter('window'), ...parameters});

export const keyOf = object => `${object.namespace}/${object.kind}/${object.name}`;

// objectOf reads NAMESPACE/KIND/NAME, and returns null for any other text.
export function objectOf(key) {
  const [namespace, kind, name, ...more] = key.split('/');
  return namespace && kind && name && !more.length ? {namespace, kind, name} : null;
}

// These name the ends of an edge that are not objects.
export const unmeshed = 'unmeshed', external = 'external';

export const fromKey = edge => edge.from ? keyOf(edge.from) : unmeshed;

export const toKey = edge => edge.to ? keyOf(edge.to) : edge.host ? `${external}:${edge.host}` : external;

export const workloadView = object => view({workload: keyOf(object)});

export const edgeView = edge => view({from: fromKey(edge), to: toKey(edge)});

// redraw asks for the page to be drawn again.
export const redraw = () => dispatchEvent(new Event('redraw'));

// go opens an address without loading the page again. With replace, Back skips the address that it leaves.
export function go(address, {replace = false} = {}) {
  history[replace ? 'replaceState' : 'pushState'](null, '', address);
  redraw();
}
