package setup

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// A Plane is a control plane to set up.
type Plane struct {
	Namespace string
	// Scope holds the choices that set its scope, if the user named one.
	Scope values.Tree
}

// ScopeChoices returns the choices for a list of data-plane namespaces: none is lockdown, and "*" the whole cluster.
func ScopeChoices(namespaces []string) (values.Tree, error) {
	var list []any
	for i := range namespaces {
		namespaces[i] = strings.TrimSpace(namespaces[i])
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		if name != "" {
			list = append(list, name)
		}
	}
	switch {
	case len(list) == 0:
		return values.Tree{"scope": string(config.ScopeLockdown)}, nil
	case len(list) == 1 && list[0] == "*":
		return values.Tree{"scope": string(config.ScopeCluster)}, nil
	}
	return values.SchemaOf[values.Setup]().Check(values.Tree{"scope": string(config.ScopeNamespaces), "dataPlaneNamespaces": list})
}

// ParsePlanes reads a list such as "x" or "x=a+b,y=c". An empty one asks for the ConfigMap that allows self-service installs.
func ParsePlanes(text string) ([]Plane, error) {
	if strings.TrimSpace(text) == "" {
		return []Plane{{Namespace: names.PublicNamespace, Scope: values.Tree{"scope": string(config.ScopeSelfService)}}}, nil
	}
	var planes []Plane
	for entry := range strings.SplitSeq(text, ",") {
		namespace, scope, scoped := strings.Cut(entry, "=")
		plane := Plane{Namespace: strings.TrimSpace(namespace)}
		_, err := values.SchemaOf[values.Setup]().Check(values.Tree{"namespace": plane.Namespace})
		if err == nil && scoped {
			plane.Scope, err = ScopeChoices(strings.Split(scope, "+"))
		}
		if err != nil {
			return nil, err
		}
		switch earlier := slices.IndexFunc(planes, func(other Plane) bool { return other.Namespace == plane.Namespace }); {
		case earlier < 0:
			planes = append(planes, plane)
		case !reflect.DeepEqual(planes[earlier], plane):
			return nil, fmt.Errorf("namespace %q is given two scopes; join them, as in %[1]s=a+b", plane.Namespace)
		}
	}
	return planes, nil
}
