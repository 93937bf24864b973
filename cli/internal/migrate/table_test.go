package migrate

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/migrate/upstream"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/test/golden"
)

func TestEveryKeyIsListedOnceAndLeadsSomewhere(t *testing.T) {
	for _, source := range []Source{{}, {CNI: true}} {
		table, seen := source.table(), map[string]bool{}
		for _, key := range table {
			if seen[key.Path] || table.IsParent(key.Path) {
				t.Errorf("%s is listed twice, or hides the keys below it", key.Path)
			}
			seen[key.Path] = true
			if key.Status == upstream.Mapped && key.Target() == "" || key.Status != upstream.Mapped && key.Note == "" {
				t.Errorf("%s has neither a counterpart nor a reason", key.Path)
			}
			if err := values.CheckPath(key.To, source.schemas()...); err != nil {
				t.Errorf("%s: %v", key.Path, err)
			}
			for _, text := range key.Defaults {
				if _, err := yaml.YAMLToJSON([]byte(text)); err != nil {
					t.Errorf("the default of %s: %v", key.Path, err)
				}
			}
		}
	}
}

func TestTheManualsTablesAreCurrent(t *testing.T) {
	const path, mark = "../../../docs/coming-from-upstream.md", "go test ./cli/internal/migrate -->\n"
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, _, _ := strings.Cut(string(text), mark)
	golden.Equal(t, path, written+mark+describe(Source{})+describe(Source{CNI: true}))
}

// describe prints a chart's table, with one row for the keys that share a fate.
func describe(source Source) string {
	var order []string
	paths := map[string][]string{}
	table := source.table()
	slices.SortStableFunc(table, func(a, b upstream.Key) int {
		return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(a.Risk, b.Risk))
	})
	for _, key := range table {
		status, here := string(key.Status), key.Note
		if key.Risk != "" {
			status += ", **" + string(key.Risk) + "**"
		}
		if key.Status == upstream.Mapped {
			target := "`" + strings.NewReplacer(" and ", "` and `", " in ", "` in `").Replace(key.Target()) + "`"
			if key.To == key.Path {
				target = "the same name"
			}
			here = strings.TrimSuffix(target+"; "+key.Note, "; ")
		}
		fate := status + " | " + here
		if paths[fate] == nil {
			order = append(order, fate)
		}
		paths[fate] = append(paths[fate], key.Path)
	}
	var page strings.Builder
	fmt.Fprintf(&page, "\n### The chart %s\n\n| Upstream | Status | Here |\n|---|---|---|\n", source.chart())
	for _, fate := range order {
		fmt.Fprintf(&page, "| `%s` | %s |\n", strings.Join(paths[fate], "`, `"), fate)
	}
	return page.String()
}
