package lookup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"example.com/linkerd/internal/suggest"
)

const (
	// MaxNamespaces bounds the namespaces that Accounts asks about one by one.
	MaxNamespaces = 200
	parallelism   = 8
)

// A Survey says which of many ServiceAccounts and namespaces do not exist.
type Survey struct {
	// Missing has an entry for each object that is known not to exist.
	Missing map[Object]*Missing
	// Forbidden are the namespaces that the user may not read, and Skipped those past MaxNamespaces. Both are sorted.
	Forbidden, Skipped []string
}

// Accounts looks for ServiceAccounts and namespaces, with one request for each namespace if they all exist.
// With clusterWide, it first tries one request for all namespaces together.
func Accounts(ctx context.Context, client metadata.Interface, wanted []Object, clusterWide bool) (*Survey, error) {
	spaces := map[string]*space{}
	for _, object := range wanted {
		name := cmp.Or(object.Namespace, object.Name)
		if spaces[name] == nil {
			spaces[name] = &space{name: name}
		}
		spaces[name].wanted = append(spaces[name].wanted, object)
	}
	if clusterWide && len(spaces) > 1 && !onlyNamespaces(wanted) {
		all, err := listAccounts(ctx, client, metav1.NamespaceAll)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for name, s := range spaces {
			s.accounts, s.listed = all[name], err == nil
		}
	}

	survey, order, asked := &Survey{Missing: map[Object]*Missing{}}, slices.Sorted(maps.Keys(spaces)), 0
	var readers errgroup.Group
	readers.SetLimit(parallelism)
	for _, name := range order {
		switch s := spaces[name]; {
		case len(s.accounts) > 0:
		case asked == MaxNamespaces:
			survey.Skipped = append(survey.Skipped, name)
		default:
			asked++
			readers.Go(func() error { return s.read(ctx, client) })
		}
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for _, name := range order {
		spaces[name].addTo(survey)
	}
	return survey, nil
}

// A space is one namespace of a survey.
type space struct {
	name   string
	wanted []Object

	// accounts is complete if listed is set.
	accounts          []string
	listed, forbidden bool
	// missing is set if the namespace itself does not exist.
	missing *Missing
}

func (s *space) read(ctx context.Context, client metadata.Interface) (err error) {
	if !s.listed && !onlyNamespaces(s.wanted) {
		var all map[string][]string
		all, err = listAccounts(ctx, client, s.name)
		s.accounts, s.listed = all[s.name], err == nil
	}
	// A namespace that has an account exists.
	if err == nil && len(s.accounts) == 0 {
		s.missing, err = Find(ctx, client, Namespace(s.name))
	}
	if apierrors.IsForbidden(err) {
		s.forbidden = true
		return nil
	}
	return err
}

func (s *space) addTo(survey *Survey) {
	if s.forbidden {
		survey.Forbidden = append(survey.Forbidden, s.name)
	}
	for _, object := range s.wanted {
		if s.missing != nil {
			survey.Missing[object] = s.missing
		} else if s.listed && !object.IsNamespace() && !slices.Contains(s.accounts, object.Name) {
			survey.Missing[object] = &Missing{Object: object, Nearest: suggest.Near(object.Name, s.accounts)}
		}
	}
}

func onlyNamespaces(objects []Object) bool {
	return !slices.ContainsFunc(objects, func(object Object) bool { return !object.IsNamespace() })
}

// listAccounts returns the names of ServiceAccounts by their namespace.
func listAccounts(ctx context.Context, client metadata.Interface, namespace string) (map[string][]string, error) {
	list, err := Account(namespace, "").siblings(client).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing ServiceAccounts: %w", err)
	}
	byNamespace := map[string][]string{}
	for i := range list.Items {
		account := &list.Items[i]
		byNamespace[account.Namespace] = append(byNamespace[account.Namespace], account.Name)
	}
	return byNamespace, nil
}
