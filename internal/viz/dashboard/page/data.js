// A view calls read() for each answer that it shows. This module asks the server for those answers, and keeps them fresh.
import {redraw} from './address.js';

// An answer is late once it has taken this long.
const lateAfter = 5_000;

// The page gives up on an answer after this many of its intervals. The server gives up sooner, so that the user hears the cause.
const giveUpAfter = 4;

// A browser opens six connections to a server. Metrics take only three, so that a hung Prometheus holds up nothing else.
const metricsAtOnce = 3;

const answers = new Map();

// request returns a successful response, or throws an error with the server's message and status.
export async function request(path, signal) {
  const response = await fetch(path, {signal}).catch(error => {
    if (error.name === 'TimeoutError') throw new Error('The server has not answered, and the page will ask again.');
    throw new Error('The server of this page has stopped. Start it again:\n  linkerd dashboard');
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.message ?? response.statusText), {status: response.status});
}

export const apiPath = (name, parameters) => `api/${name}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;

class Answer {
  constructor(path, every, metrics) {
    Object.assign(this, {path, every, metrics, dueAt: 0, stop: new AbortController()});
  }

  get items() { return this.data?.items; }

  // waited is how long the server has kept the page waiting, if that is too long, and otherwise 0.
  get waited() {
    const waited = this.askedAt ? Date.now() - this.askedAt : 0;
    return waited > lateAfter ? waited : 0;
  }

  // stale says that the data has missed a refresh.
  get stale() { return this.data !== undefined && (Boolean(this.error) || Date.now() - this.readAt > this.every + 2 * lateAfter); }

  // expired says that an answer which is not on the page is no longer good enough for Back to show at once.
  get expired() { return !this.shown && (this.stale || this.data === undefined || Boolean(this.askedAt)); }

  async load() {
    this.askedAt = Date.now();
    try {
      const response = await request(this.path, AbortSignal.any([this.stop.signal, AbortSignal.timeout(giveUpAfter * this.every)]));
      Object.assign(this, {data: await response.json(), readAt: Date.now(), error: undefined});
    } catch (error) {
      this.error = error;
      // Old figures help while the server is down. They must go once it says that the user may not have them.
      if (error.status < 500 && error.status !== 429) this.data = undefined;
    }
    Object.assign(this, {askedAt: 0, dueAt: Date.now() + this.every});
    redraw();
  }
}

// read returns the answer to a question. Its data and its error are undefined until the server has replied.
export function read(name, parameters = {}, {every = 10_000, metrics = false} = {}) {
  const path = apiPath(name, parameters);
  if (!answers.has(path) || answers.get(path).expired) answers.set(path, new Answer(path, every, metrics));
  return Object.assign(answers.get(path), {used: true, shown: true});
}

const used = () => [...answers.values()].filter(answer => answer.used);

export const metricsAnswers = () => used().filter(answer => answer.metrics);

// drawing runs a view, and then stops asking for the answers that it did not read.
export function drawing(draw) {
  for (const answer of answers.values()) answer.used = false;
  draw();
  for (const answer of answers.values()) {
    answer.shown = answer.used;
    if (!answer.expired) continue;
    answer.stop.abort();
    answers.delete(answer.path);
  }
  refresh();
}

// refresh asks the questions that are due, longest due first. A hidden tab asks only those that it never has.
export function refresh() {
  let free = metricsAtOnce - metricsAnswers().filter(answer => answer.askedAt).length;
  for (const answer of used().sort((a, b) => a.dueAt - b.dueAt)) {
    const due = !answer.askedAt && answer.dueAt <= Date.now() && !(document.hidden && answer.dueAt);
    if (due && (!answer.metrics || free-- > 0)) answer.load();
  }
}

// behind reports whether some answer is late or stale, in which case the page counts the seconds.
export const behind = () => used().some(answer => answer.waited || answer.stale);
