// What a workload refuses and why, the policy that applies to it, and the form that explains one call.
import {html} from './dom.js';
import {parameter, here, timeWindow} from './address.js';
import {read} from './data.js';
import {plural} from './format.js';
import {about, section, notice, commands, linkerd, badge, failure, failed, needsUser} from './parts.js';
import {table} from './table.js';

const maxRefusals = 20;

// policyOf returns null in the copy of the page that has no user.
export const policyOf = object => about().data?.hasPolicy ? read('policy', object, {every: 15_000}) : null;

const kindNames = {server: 'Server', httproute: 'HTTPRoute', grpcroute: 'GRPCRoute', httplocalratelimitpolicy: 'HTTPLocalRateLimitPolicy'};

const isObject = ref => Boolean(ref) && ref.kind !== 'default';

const refName = ref => isObject(ref) ? `${kindNames[ref.kind] ?? ref.kind} ${ref.name}` : `default:${ref.name}`;

export const callerName = ({caller, identity}) => caller ? `ServiceAccount ${caller.namespace}/${caller.name}` : identity || 'unmeshed callers';

function reason({outcome, server, route, rateLimit, port, opaque, identity}, rules) {
  const routes = [...new Set(rules.filter(rule => isObject(rule.route)).map(rule => refName(rule.route)))];
  const refusal = opaque ? 'closes the connection' : 'answers 403', anonymous = identity ? '' : ' A caller with no proxy has no identity.';
  switch (outcome) {
    case 'rate-limited':
      return `The caller is allowed, but is over the limit of ${rateLimit ? refName(rateLimit) : 'a rate limit policy'}, so the proxy answers 429.`;
    case 'no-route':
      return `The requests match none of the routes of ${refName(server)}${routes.length ? ` (${routes.join(', ')})` : ''}, so the proxy answers 404.`;
    case 'terminated':
      return `The policy of port ${port} changed and no longer admits the caller, so the proxy closed its open connections.`;
  }
  if (!isObject(server)) {
    return `No Server selects port ${port}, and the default policy ${server.name} does not admit the caller, so the proxy ${refusal}.${anonymous}`;
  }
  return `No authorization of ${isObject(route) ? `${refName(route)} or of ` : ''}${refName(server)} admits the caller, so the proxy ${refusal}.${anonymous}`;
}

// callOf returns the fields of the form for a refused call. The caller is a workload if the view knows which.
function callOf(row, workload) {
  const from = workload ?? row.caller;
  return {
    'call.from': from ? `${from.kind}/${from.name}` : row.identity, 'call.namespace': from?.namespace ?? '', 'call.port': String(row.port),
    'call.protocol': row.opaque ? 'tcp' : row.route?.kind === 'grpcroute' ? 'grpc' : '', 'call.method': '', 'call.path': '',
  };
}

function explainCommand(object, call) {
  const flags = {'--from-namespace': 'namespace', '--port': 'port', '--protocol': 'protocol', '--method': 'method', '--path': 'path'};
  return linkerd('authz', 'explain', '-n', object.namespace, '--to', `${object.kind}/${object.name}`, '--from', call['call.from'] || 'CALLER_IP',
    ...Object.entries(flags).flatMap(([flag, field]) => call[`call.${field}`] ? [flag, call[`call.${field}`]] : []));
}

function refusal(row, policy, workload) {
  const rules = policy?.rules.filter(rule => rule.port === row.port) ?? [], limited = row.outcome === 'rate-limited', call = callOf(row, workload);
  const onRoute = rule => !rule.route || isObject(row.route) && refName(rule.route) === refName(row.route);
  const tried = row.outcome === 'denied' ? rules.filter(rule => rule.authorization && onRoute(rule)) : [];
  return html('li', {'data-key': [row.port, row.identity, row.outcome, row.server.name, row.route?.name, row.opaque].join(' ')},
    html('div.what', badge(limited ? 'warn' : 'bad', limited ? 'Rate-limited' : 'Refused'), html('strong', `From ${callerName(row)} to port ${row.port}`),
      html('span.quiet', `${plural(row.count, row.opaque ? 'connection' : 'request')} in ${timeWindow()}`)),
    html('p', reason(row, rules)),
    tried.map(rule => html('p.quiet', `${refName(rule.authorization)} admits ${rule.admits}.`)),
    about().data?.hasPolicy
      ? html('p.action', html('a', {href: `${here(call)}#explain`}, limited ? 'Show the limit' : 'Explain this call, and show the policy that would allow it'))
      : commands([explainCommand(row.object, call)]));
}

export const refusals = (rows, policy, workload) => rows.length > 0 && [
  html('ul.refusals', rows.slice(0, maxRefusals).map(row => refusal(row, policy?.data, workload))),
  rows.length > maxRefusals && html('p.more', `Showing ${maxRefusals} of ${rows.length}. The page of an edge has those of one caller.`),
];

function rulesTable({rules, notes}) {
  const ref = (title, field, none) =>
    ({title, sort: rule => rule[field] && refName(rule[field]), cell: rule => rule[field] ? refCell(rule[field]) : html('span.quiet', none)});
  const refCell = each => isObject(each) ? html('div.name', html('strong', each.name), html('small', each.kind)) : html('span.quiet', refName(each));
  const text = rule => [rule.port, ...[rule.server, rule.route, rule.authorization, rule.rateLimit].map(each => each && refName(each)), rule.admits].join(' ');
  // The ports that a Server selects come before those under a default policy, such as the proxy's own.
  const rows = rules.toSorted((a, b) => isObject(b.server) - isObject(a.server));
  return [
    rules.length > 0 && table({id: 'policy', noun: 'authorizations', rows, key: text, text, columns: [
      {title: 'Port', sort: rule => rule.port, cell: rule => String(rule.port)},
      ref('Server', 'server'), ref('Route', 'route', 'any'), ref('Authorization', 'authorization', 'none'),
      {title: 'Admits', sort: rule => rule.admits, cell: rule => html('span.prose', rule.admits)},
      rules.some(rule => rule.rateLimit) && ref('Rate limit', 'rateLimit', 'none'),
    ].filter(Boolean)}),
    notes?.map(note => html('p.more', note)),
  ];
}

function verdict(answer, command) {
  const lines = list => list?.map(line => html('p.quiet', line));
  return notice(answer.allowed ? 'good' : 'bad', answer.allowed ? 'The call is allowed' : 'The call is refused',
    answer.results.map(result => html('div.result', answer.results.length > 1 && html('small', `To ${result.pods.join(', ')}:`),
      html('p', result.reason), lines(result.tried?.map(line => `${line}.`)), lines(result.notes))),
    lines(answer.notes),
    answer.policy && html('div.proposal', html('p', 'This policy would allow it. Review it, and then apply it with kubectl:'),
      commands([answer.policy.trim()])),
    lines(answer.effects), html('p.terminal', 'The same in a terminal:'), commands([command]));
}

function explanation(object, suggested) {
  const call = Object.fromEntries(['from', 'namespace', 'port', 'protocol', 'method', 'path'].map(name => [`call.${name}`, parameter(`call.${name}`)]));
  const value = name => call[`call.${name}`] || !call['call.port'] && suggested[name] || '';
  const field = (label, name, size, placeholder, required = false) => html('label', label,
    html('input', {name: `call.${name}`, value: value(name), size, placeholder, required: required && '', maxlength: 2048, autocomplete: 'off',
      spellcheck: 'false'}));
  const answer = call['call.from'] && call['call.port'] && read('explanation', {...object, ...call}, {every: 15_000});
  return [
    html('form.call',
      field('Caller', 'from', 22, 'deploy/web, or an IP address', true), field('Its namespace', 'namespace', 12, object.namespace),
      field('Port', 'port', 6, null, true),
      html('label', 'Protocol', html('select', {name: 'call.protocol', value: value('protocol')},
        Object.entries({'': 'HTTP', grpc: 'gRPC', tcp: 'TCP'}).map(([name, text]) => html('option', {value: name}, text)))),
      field('Method', 'method', 7, 'GET'), field('Path', 'path', 16, '/'), html('button', 'Explain')),
    html('div.verdict', {'aria-live': 'polite'}, answer && (answer.error ? failure(answer.error, 'the verdict')
      : answer.data ? verdict(answer.data, explainCommand(object, call)) : html('div.skeleton'))),
  ];
}

// policySections shows who may call an object. The form starts with the caller from, if one is given.
export function policySections(object, from) {
  const policy = policyOf(object), title = `Who may call ${object.name}`;
  if (!policy) {
    return section({id: 'policy', title, subject: 'the policy'}, [about()],
      () => needsUser('the policy', linkerd('authz', '-n', object.namespace, `${object.kind}/${object.name}`)));
  }
  const suggested = from ? {from: `${from.kind}/${from.name}`, namespace: from.namespace} : {};
  return [
    section({id: 'policy', title, subject: 'the policy'}, [policy], () => rulesTable(policy.data)),
    !failed(policy) && section({id: 'explain', title: 'Explain a call', note: 'Reads the policy, and makes no call'}, [], () => explanation(object, suggested)),
  ];
}
