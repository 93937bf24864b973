package tap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"example.com/linkerd/internal/viz/tapapi"
)

const (
	// maxRows bounds a table of paths that hold ids. Requests that would need a further row share one.
	maxRows = 1000
	// maxCell keeps one long path from pushing the figures off the screen.
	maxCell = 64
	other   = "[other]"
)

// A Top sums up requests by their ends and their path.
type Top struct {
	// HideSources merges all callers. Routes groups by route and not by method and path.
	HideSources, Routes bool

	joiner tapapi.Joiner
	rows   map[rowKey]*row
}

// A rowKey has the direction because a request between two tapped pods is seen twice, and the two proxies may see different outcomes.
type rowKey struct{ direction, source, destination, method, path string }

type row struct {
	rowKey
	count, successes, clientErrors int
	best, worst, last              time.Duration
}

// Add takes the next event of a stream.
func (t *Top) Add(event *tapapi.Event) {
	request, ok := t.joiner.Add(event)
	if !ok {
		return
	}
	key := t.keyOf(request.Start)
	if t.rows[key] == nil && len(t.rows) >= maxRows {
		key = rowKey{key.direction, other, other, other, other}
	}
	if t.rows == nil {
		t.rows = map[rowKey]*row{}
	}
	latency := request.Latency()
	r := cmp.Or(t.rows[key], &row{rowKey: key, best: latency})
	r.count, r.best, r.worst, r.last = r.count+1, min(r.best, latency), max(r.worst, latency), latency
	if request.Succeeded() {
		r.successes++
	}
	if request.Response != nil && request.Response.HTTPStatus/100 == 4 {
		r.clientErrors++
	}
	t.rows[key] = r
}

func (t *Top) keyOf(start *tapapi.Event) rowKey {
	name := func(e tapapi.Endpoint) string { return cmp.Or(e.Metadata["pod"], e.IP) }
	key := rowKey{direction(start), name(start.Source), name(start.Destination), start.RequestInit.Method, start.RequestInit.Path}
	if t.HideSources {
		key.source = ""
	}
	if t.Routes {
		key.method, key.path = "", cmp.Or(start.Route(), "[DEFAULT]")
	}
	return key
}

// Len returns the number of rows.
func (t *Top) Len() int { return len(t.rows) }

// Lines returns the heading and the rows, the busiest first.
func (t *Top) Lines() []string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	write := func(key rowKey, figures string) {
		cells := []string{key.direction, key.source, key.destination, key.method, key.path, figures}
		if t.Routes {
			cells = slices.Delete(cells, 3, 4)
		}
		if t.HideSources {
			cells = slices.Delete(cells, 1, 2)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	heading := rowKey{"PROXY", "SOURCE", "DESTINATION", "METHOD", "PATH"}
	if t.Routes {
		heading.path = "ROUTE"
	}
	write(heading, "COUNT\tBEST\tWORST\tLAST\tSUCCESS\t4XX")
	for _, r := range slices.SortedFunc(maps.Values(t.rows), busiestFirst) {
		// The rate is rounded down, so that 100% means that nothing failed.
		rate := float64(r.successes*10000/r.count) / 100
		write(rowKey{r.direction, cell(r.source), cell(r.destination), cell(r.method), cell(r.path)},
			fmt.Sprintf("%d\t%s\t%s\t%s\t%.2f%%\t%d", r.count, brief(r.best), brief(r.worst), brief(r.last), rate, r.clientErrors))
	}
	_ = table.Flush() // A strings.Builder does not fail.
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

func busiestFirst(a, b *row) int {
	return cmp.Or(b.count-a.count, strings.Compare(a.path, b.path), strings.Compare(a.method, b.method),
		strings.Compare(a.source, b.source), strings.Compare(a.destination, b.destination), strings.Compare(a.direction, b.direction))
}

// cell lets a route's name keep its spaces.
func cell(text string) string {
	if spaceless := strings.ReplaceAll(text, " ", ""); word(spaceless) != spaceless {
		text = word(text)
	}
	return shorten(text, maxCell)
}

func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:max(width-1, 0)]) + "…"
	}
	return text
}

func brief(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return d.Round(time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}
