// How figures are written.

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

// percent never rounds up to 100%, which would hide a failure or a plaintext request.
export const percent = share => share == null ? '–' : share >= 1 ? '100%' : `${Math.min(share * 100, 99.9).toFixed(1)}%`;

export const rate = perSecond => !perSecond ? '–' : perSecond < 0.1 ? '<0.1' : perSecond.toFixed(perSecond < 100 ? 1 : 0);

export const latency = ms => ms == null ? '–' : ms < 1000 ? `${Math.ceil(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;

export const health = success => success == null ? '' : success >= 0.99 ? 'good' : success >= 0.9 ? 'warn' : 'bad';

export const failing = traffic => ['warn', 'bad'].includes(health(traffic.successRate));

export const total = (items, value) => items.reduce((sum, item) => sum + (value(item) ?? 0), 0);

// share is the mean of a field, weighted by requests. Dividing what is missing keeps a perfect share at exactly one.
export function share(items, field) {
  const known = items.filter(item => item[field] != null), requests = total(known, item => item.requestRate);
  return requests ? Math.max(0, 1 - total(known, item => item.requestRate * (1 - item[field])) / requests) : null;
}

export function span(ms) {
  const units = [[730 * 864e5, 365 * 864e5, 'year'], [2 * 864e5, 864e5, 'day'], [72e5, 36e5, 'hour'], [12e4, 6e4, 'minute'], [-Infinity, 1e3, 'second']];
  const [, size, unit] = units.find(([from]) => ms >= from);
  return plural(Math.max(0, Math.round(ms / size)), unit);
}

export const clock = ms => new Date(ms).toLocaleTimeString([], {hourCycle: 'h23'});

// word quotes a text for a shell, if it needs that.
export const word = text => /^[\w./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

export function bytes(perSecond) {
  const [size, unit] = [[1e9, 'GB'], [1e6, 'MB'], [1e3, 'kB']].find(([from]) => perSecond >= from) ?? [1, 'B'];
  return `${(perSecond / size).toFixed(size > 1 ? 1 : 0)} ${unit}/s`;
}
