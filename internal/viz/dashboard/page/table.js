// A table that sorts and filters. Its order and its filter are parameters of the address, named after its id.
import {html} from './dom.js';
import {here, parameter} from './address.js';

// A table shows firstRows until the user asks for all, and then at most maxRows. With fewer than filterFrom it needs no filter.
const firstRows = 15, maxRows = 500, filterFrom = 4;

export const filterBox = (id, noun) => html('input.filter', {
  type: 'search', name: `filter.${id}`, value: parameter(`filter.${id}`), placeholder: 'Filter', 'aria-label': `Filter the ${noun}`,
  maxlength: 200, autocomplete: 'off', spellcheck: 'false',
});

// matcher returns a function that says whether a text has every word of a filter.
export function matcher(id) {
  const words = parameter(`filter.${id}`).toLowerCase().split(/\s+/);
  return text => words.every(word => text.toLowerCase().includes(word));
}

const slug = column => column.title.toLowerCase().replace(/\W+/g, '-');

// sorted puts the rows that have no value last, in either direction.
function sorted(rows, column, descending) {
  return rows.toSorted((a, b) => {
    const [x, y] = [column.sort(a), column.sort(b)];
    if (x == null || y == null) return (x == null) - (y == null);
    return (typeof x === 'string' ? x.localeCompare(y, undefined, {numeric: true}) : x - y) * (descending ? -1 : 1);
  });
}

function heading(id, column, order) {
  const name = slug(column), [first, second] = column.number && !column.lowIsBad ? [`-${name}`, name] : [name, `-${name}`];
  const direction = {[name]: 'ascending', [`-${name}`]: 'descending'}[order];
  // The third click returns to the table's own order.
  const next = {[first]: second, [second]: ''}[order] ?? first;
  return html(`th.${column.number ? 'number' : 'text'}.${column.charted ? 'over-chart' : ''}`,
    {scope: 'col', 'data-key': name, 'aria-sort': direction, title: column.help},
    column.sort ? html('button.sort', {type: 'button', 'data-replace': here({[`sort.${id}`]: next})}, column.title) : column.title);
}

// table draws rows in the order given, until the user picks another. A column has a title, a cell and perhaps a value to sort by.
export function table({id, noun, rows, columns, key, text}) {
  const order = parameter(`sort.${id}`), by = columns.find(column => column.sort && slug(column) === order.replace(/^-/, ''));
  const matches = matcher(id), kept = rows.filter(row => matches(text(row)));
  const all = Boolean(parameter(`all.${id}`));
  const shown = (by ? sorted(kept, by, order.startsWith('-')) : kept).slice(0, all ? maxRows : firstRows);
  const filtering = rows.length >= filterFrom || parameter(`filter.${id}`) || document.activeElement?.name === `filter.${id}`;
  const cell = (column, row) => html(column.number ? 'td.number' : 'td.text', {'data-key': slug(column)}, column.cell(row));
  return [
    filtering && html('div.tools', filterBox(id, noun)),
    html('div.scroll', {tabindex: 0, role: 'region', 'aria-label': `Table of ${noun}`}, html('table',
      html('thead', html('tr', columns.map(column => heading(id, column, order)))),
      html('tbody', shown.map(row => html('tr', {'data-key': key(row)}, columns.map(column => cell(column, row))))))),
    !kept.length && html('p.empty', `None of the ${noun} matches the filter.`),
    kept.length > firstRows && html('p.more', `Showing ${shown.length} of ${kept.length}. `,
      all && kept.length > maxRows && 'Filter to find the others. ',
      html('button.link', {type: 'button', 'data-replace': here({[`all.${id}`]: all ? '' : '1'})}, all ? 'Show fewer' : 'Show more')),
  ];
}
