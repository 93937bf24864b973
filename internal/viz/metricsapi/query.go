package metricsapi

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/names"
)

// The bounds of a query.
const (
	DefaultWindow = time.Minute
	maxWindow     = 7 * 24 * time.Hour
	maxNames      = 200
)

// The kinds that are not those of a pod's controller.
const (
	KindPod       = "pod"
	KindNamespace = "namespace"
	KindService   = "service"
)

// A Query narrows a list.
type Query struct {
	// Namespace is empty for every namespace in scope.
	Namespace string
	// Kind is empty for workloads of every kind, and Names for every object of the kind.
	Kind   string
	Names  []string
	Window time.Duration
	// History asks for each WorkloadStat's History.
	History bool
	// Outbound asks for the routes that an object calls, in place of those that it serves.
	Outbound bool
}

// Validate refuses what no object could match, and windows that no Prometheus keeps.
func (q Query) Validate() error {
	switch {
	case q.Namespace != "" && len(validation.IsDNS1123Label(q.Namespace)) > 0:
		return fmt.Errorf("%.100q is not a namespace: use at most 63 lower-case letters, digits and hyphens", q.Namespace)
	case q.Kind != "" && len(validation.IsDNS1123Label(q.Kind)) > 0:
		return fmt.Errorf("%.100q is not a kind: use one such as deployment", q.Kind)
	case len(q.Names) > maxNames:
		return fmt.Errorf("%d names are too many: give at most %d, or none for all", len(q.Names), maxNames)
	case q.Window < time.Second || q.Window > maxWindow || q.Window%time.Second != 0:
		return fmt.Errorf("%s is not a time window: use whole seconds, up to 168h", q.Window)
	}
	for _, name := range q.Names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%.100q is not the name of an object: use lower-case letters, digits, hyphens and dots", name)
		}
	}
	return nil
}

// Matches reports whether the query asks for an object.
func (q Query) Matches(o Object) bool {
	return (q.Namespace == "" || o.Namespace == q.Namespace) && (q.Kind == "" || o.Kind == q.Kind) && (len(q.Names) == 0 || slices.Contains(q.Names, o.Name))
}

// ParseQuery reads and validates the parameters of a request.
func ParseQuery(namespace, rawQuery string) (Query, error) {
	parameters, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Query{}, fmt.Errorf("the query string is malformed: %w", err)
	}
	if parameters.Get("labelSelector") != "" || parameters.Get("fieldSelector") != "" {
		return Query{}, errors.New("selectors are not supported: use the parameters kind and name")
	}
	q := Query{
		Namespace: namespace, Kind: parameters.Get("kind"), Names: parameters["name"], Window: DefaultWindow,
		History: parameters.Get("history") == "true", Outbound: parameters.Get("outbound") == "true",
	}
	if text := parameters.Get("window"); text != "" {
		if q.Window, err = time.ParseDuration(text); err != nil {
			return q, fmt.Errorf("%.100q is not a time window: use one such as 30s, 5m or 1h", text)
		}
	}
	return q, q.Validate()
}

// Root returns the path of a control plane's API.
func Root(controlPlane string) string {
	return "/apis/" + names.MetricsGroup(controlPlane) + "/" + names.MetricsVersion
}

// uri returns the path and parameters of a valid query, below Root.
func (q Query) uri(resource Resource) string {
	path := "/" + string(resource)
	if q.Namespace != "" {
		path = "/namespaces/" + q.Namespace + path
	}
	parameters := url.Values{"window": {q.Window.String()}, "name": q.Names}
	if q.Kind != "" {
		parameters.Set("kind", q.Kind)
	}
	for name, set := range map[string]bool{"history": q.History, "outbound": q.Outbound} {
		if set {
			parameters.Set(name, "true")
		}
	}
	return path + "?" + parameters.Encode()
}
