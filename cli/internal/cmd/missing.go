package cmd

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/metadata"

	"example.com/linkerd/cli/internal/lookup"
	"example.com/linkerd/internal/viz/metricsapi"
)

// maxLookups bounds the names that one command looks up.
const maxLookups = 20

// A typedName is an object that the command line names. If it has a flag, the user is also told when they may not read the object.
type typedName struct {
	lookup.Object

	flag string
}

// nameOf returns the most specific thing in a pattern that can be looked up. A workload of any kind cannot, but its namespace can.
func nameOf(pattern metricsapi.Object, flag string) typedName {
	switch {
	case pattern.Kind == metricsapi.KindNamespace && pattern.Name != "":
		return typedName{lookup.Namespace(pattern.Name), flag}
	case pattern.Kind == "" || pattern.Name == "":
		return typedName{lookup.Namespace(pattern.Namespace), flag}
	}
	return typedName{lookup.Object{Kind: pattern.Kind, Namespace: pattern.Namespace, Name: pattern.Name}, flag}
}

// namesWithoutFigures returns the names that may be misspelt, given the objects that an answer has rows for.
// A name that has figures is not among them, so an object that was deleted within the time window is shown like any other.
func (f *metricsFlags) namesWithoutFigures(shown []metricsapi.Object) (names []typedName) {
	for _, q := range f.queries {
		if len(shown) == 0 && len(q.Names) == 0 {
			names = append(names, typedName{Object: lookup.Namespace(q.Namespace)})
		}
		for _, name := range namesWithoutRows(q, shown) {
			names = append(names, nameOf(metricsapi.Object{Namespace: q.Namespace, Kind: q.Kind, Name: name}, ""))
		}
		// Every row of an answer is traffic with the peer.
		if len(shown) == 0 && q.From != nil {
			names = append(names, nameOf(*q.From, f.from.flag))
		}
		if len(shown) == 0 && q.To != nil {
			names = append(names, nameOf(*q.To, f.to.flag))
		}
	}
	return names
}

// namesWithoutRows returns those of a query's names that are not among the objects shown.
func namesWithoutRows(q metricsapi.Query, shown []metricsapi.Object) []string {
	return slices.DeleteFunc(slices.Clone(q.Names), func(name string) bool {
		return slices.ContainsFunc(shown, func(o metricsapi.Object) bool { return o.Name == name && q.Matches(o) })
	})
}

// noteMissing says which of the names do not exist. It never fails the command, whose answer is right for the names as they were typed.
func noteMissing(ctx context.Context, e *env, client metadata.Interface, names []typedName) {
	asked, told := map[lookup.Object]bool{}, map[lookup.Object]bool{}
	for _, name := range names {
		if name.Name == "" || asked[name.Object] {
			continue
		}
		if len(asked) == maxLookups {
			e.notef("Note: only the first %d names that have no figures were checked.", maxLookups)
			return
		}
		asked[name.Object] = true
		switch missing, err := lookup.Find(ctx, client, name.Object); {
		case missing != nil && !told[missing.Object]:
			told[missing.Object] = true
			e.notef("%s: %s.", cmp.Or(name.flag, "Note"), missing)
		case apierrors.IsForbidden(err):
			// The metrics API has accepted the command's own namespace, but nothing vouches for that of a peer.
			if name.flag != "" {
				e.notef("%s: you may not read %s, so its name was not checked.", name.flag, name.Object)
			}
		case err != nil:
			e.notef("Note: the name of %s was not checked: %v.", name.Object, err)
		}
	}
}
