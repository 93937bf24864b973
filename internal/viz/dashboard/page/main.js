// Draws the view that the address names, and turns the user's actions into new addresses.
// The listeners are on the document, because patch() keeps old nodes and copies no listeners to them.
import {patch} from './dom.js';
import {parameter, here, view, go} from './address.js';
import {drawing, refresh, behind} from './data.js';
import {delay} from './parts.js';
import {header} from './header.js';
import {overview} from './overview.js';
import {objectPage} from './workload.js';
import {edgePage} from './edge.js';
import {highlight} from './graph.js';
import {toggleLive, leaveLive} from './live.js';

const viewName = () => ['workload', 'from', 'to'].map(parameter).join(' ').trim();

let drawn = viewName();

function draw() {
  const moved = viewName() !== drawn, main = document.querySelector('main');
  drawn = viewName();
  if (moved) {
    leaveLive();
    main.replaceChildren();
  }
  drawing(() => {
    const page = parameter('workload') ? objectPage : drawn ? edgePage : overview, {title, content} = page();
    document.title = `${title} · linkerd`;
    patch(main, delay(), content);
    patch(document.querySelector('header'), header());
  });
  if (moved) main.querySelector('h1').focus({preventScroll: true});
}

// reveal moves the keyboard's focus to a section, or to its first field that must be filled in.
function reveal(id) {
  const section = document.getElementById(id);
  section?.scrollIntoView();
  (section?.querySelector('input:invalid') ?? section)?.focus();
}

document.addEventListener('click', event => {
  const target = event.target.closest('a[href^="./"], button[data-replace], button[data-live]');
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const [address, id] = (target.getAttribute('href') ?? '').split('#'), before = drawn;
  if (target.dataset.live) toggleLive(target.dataset.live);
  else if (target.dataset.replace) go(target.dataset.replace, {replace: true});
  else go(address, {replace: address === here({})});
  if (id) reveal(id);
  else if (drawn !== before) scrollTo(0, 0);
});

document.addEventListener('input', ({target}) => {
  if (target.name.startsWith('filter.')) go(here({[target.name]: target.value}), {replace: true});
});

document.addEventListener('change', ({target}) => {
  if (target.name === 'window') go(here({window: target.value}));
  if (target.matches('select[name=namespace]')) go(view({namespace: target.value}));
});

document.addEventListener('submit', event => {
  event.preventDefault();
  const fields = Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()]));
  if ('namespace' in fields) event.target.reset();
  go('namespace' in fields ? view(fields) : here(fields));
});

for (const type of ['mouseover', 'focusin']) document.addEventListener(type, ({target}) => highlight(target));

for (const type of ['redraw', 'popstate', 'resize', 'visibilitychange']) addEventListener(type, draw);

setInterval(() => behind() ? draw() : refresh(), 1000);
draw();
