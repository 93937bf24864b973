package metricsapi

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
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
	// KindServiceAccount is only ever in an answer.
	KindServiceAccount = "serviceaccount"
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
	// From keeps only the calls that these objects make, and To only the calls to them. An empty namespace or name means any.
	From, To *Object
	// Owner keeps only the pods of one workload.
	Owner *Object
	// RefusedOnly leaves out the AuthzStats of allowed calls.
	RefusedOnly bool
}

// Validate refuses what no object could match, and windows that no Prometheus keeps.
func (q Query) Validate() error {
	switch {
	case len(q.Names) > maxNames:
		return fmt.Errorf("%d names are too many: give at most %d, or none for all", len(q.Names), maxNames)
	case q.Window < time.Second || q.Window > maxWindow || q.Window%time.Second != 0:
		return fmt.Errorf("%s is not a time window: use whole seconds, up to 168h", q.Window)
	case q.From != nil && q.To != nil:
		return errors.New("from and to exclude each other: name the callers as the objects, and use to")
	case q.From != nil && q.From.Kind == KindService, q.Kind == KindService && (q.To != nil || q.Outbound):
		return errors.New("a Service makes no calls: name its workload")
	case q.Owner != nil && (q.Kind != KindPod || q.Owner.Name == ""):
		return errors.New("owner takes the kind and name of one workload, and goes with the kind pod")
	}
	for _, o := range []*Object{q.From, q.To, q.Owner} {
		if o == nil {
			continue
		}
		if err := validateNames(o.Namespace, o.Kind, slices.DeleteFunc([]string{o.Name}, func(name string) bool { return name == "" })); err != nil {
			return err
		}
	}
	return validateNames(q.Namespace, q.Kind, q.Names)
}

func validateNames(namespace, kind string, objectNames []string) error {
	switch {
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return fmt.Errorf("%.100q is not a namespace: use at most 63 lower-case letters, digits and hyphens", namespace)
	case kind != "" && len(validation.IsDNS1123Label(kind)) > 0:
		return fmt.Errorf("%.100q is not a kind: use one such as deployment", kind)
	}
	for _, name := range objectNames {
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
		History: parameters.Get("history") == "true", Outbound: parameters.Get("outbound") == "true", RefusedOnly: parameters.Get("refused") == "true",
	}
	for name, object := range q.objects() {
		if *object, err = parseObject(name, parameters); err != nil {
			return q, err
		}
	}
	if text := parameters.Get("window"); text != "" {
		if q.Window, err = time.ParseDuration(text); err != nil {
			return q, fmt.Errorf("%.100q is not a time window: use one such as 30s, 5m or 1h", text)
		}
	}
	return q, q.Validate()
}

// objects returns the fields that name an object, by their parameters.
func (q *Query) objects() map[string]**Object {
	return map[string]**Object{"from": &q.From, "to": &q.To, "owner": &q.Owner}
}

// parseObject reads NAMESPACE/KIND/NAME, of which each part may be empty.
func parseObject(parameter string, parameters url.Values) (*Object, error) {
	text := parameters.Get(parameter)
	if text == "" {
		return nil, nil
	}
	parts := strings.Split(text, "/")
	if len(parts) != 3 {
		return nil, fmt.Errorf("%s=%.100q: use NAMESPACE/KIND/NAME, such as shop/deployment/web", parameter, text)
	}
	return &Object{Namespace: parts[0], Kind: parts[1], Name: parts[2]}, nil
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
	for name, set := range map[string]bool{"history": q.History, "outbound": q.Outbound, "refused": q.RefusedOnly} {
		if set {
			parameters.Set(name, "true")
		}
	}
	for name, field := range q.objects() {
		if o := *field; o != nil {
			parameters.Set(name, o.Namespace+"/"+o.Kind+"/"+o.Name)
		}
	}
	return path + "?" + parameters.Encode()
}
