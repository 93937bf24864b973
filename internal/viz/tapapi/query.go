package tapapi

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/names"
)

// Resource is what RBAC rules name. The verb is watch.
const Resource = "taps"

// HealthPath is served only to port-forwards.
const HealthPath = "/health"

// The limits of a query.
const (
	DefaultRPS = 100
	MinRPS     = 0.1
	MaxRPS     = 10000
	maxText    = 2048
)

// Detail says how much of each request is shown. Each level but the first is also the subresource that grants it.
type Detail string

// The levels, each of which includes those before it.
const (
	Requests Detail = "requests"
	// Headers adds headers and trailers, with credentials redacted.
	Headers Detail = "headers"
	// Credentials redacts nothing.
	Credentials Detail = "credentials"
)

// Levels returns the levels up to and including d. It is empty if d is no level.
func (d Detail) Levels() []Detail {
	all := []Detail{Requests, Headers, Credentials}
	return all[:slices.Index(all, d)+1]
}

// The kinds that are not workloads.
const (
	KindPod       = "pod"
	KindNamespace = "namespace"
	KindService   = "service"
)

// A Target is some pods of one namespace. Kind is in lower case and singular, such as "deployment".
// An empty Name means every object of the kind, and an empty Kind or KindNamespace means every pod.
type Target struct{ Namespace, Kind, Name string }

func (t Target) String() string {
	switch {
	case t.Kind == "" || t.Kind == KindNamespace:
		return fmt.Sprintf("namespace %q", t.Namespace)
	case t.Name == "":
		return fmt.Sprintf("any %s in namespace %q", t.Kind, t.Namespace)
	}
	return fmt.Sprintf("%s %s/%s", t.Kind, t.Namespace, t.Name)
}

func (t Target) validate() error {
	switch {
	case len(validation.IsDNS1123Label(t.Namespace)) > 0:
		return fmt.Errorf("%.100q is not a namespace: use at most 63 lower-case letters, digits and hyphens", t.Namespace)
	case t.Kind != "" && len(validation.IsDNS1123Label(t.Kind)) > 0:
		return fmt.Errorf("%.100q is not a kind: use one such as deployment or pod", t.Kind)
	case t.Name != "" && len(validation.IsDNS1123Subdomain(t.Name)) > 0:
		return fmt.Errorf("%.100q is not a name: use lower-case letters, digits, hyphens and dots", t.Name)
	case t.Name != "" && t.Kind == "":
		return fmt.Errorf("the name %q needs a kind, as in deploy/%[1]s", t.Name)
	case t.Name != "" && t.Kind == KindNamespace && t.Name != t.Namespace:
		return fmt.Errorf("both namespace %q and namespace %q are named; name one", t.Name, t.Namespace)
	}
	return nil
}

// A Query says which requests to stream. Only Target.Namespace is required.
type Query struct {
	// Target and Selector, a label selector, choose the pods whose proxies are tapped.
	Target   Target
	Selector string
	// To, unless it is zero, keeps only the requests that those pods send to it. It may be a Service.
	To Target
	// Path is a prefix. The others must match whole.
	Scheme, Method, Authority, Path string
	// MaxRPS is shared among the pods. Zero means DefaultRPS.
	MaxRPS float64
	// Detail is Requests if it is empty.
	Detail Detail
}

// Validate reports the first thing that is wrong with a query.
func (q Query) Validate() error {
	if err := q.Target.validate(); err != nil {
		return err
	}
	if q.To != (Target{}) {
		if err := q.To.validate(); err != nil {
			return fmt.Errorf("the destination: %w", err)
		}
	}
	switch {
	case q.Target.Kind == KindService:
		return errors.New("a Service has no proxy to tap; name its workload, or tap its callers and name the Service with --to")
	case q.To.Kind == KindService && q.To.Name == "":
		return errors.New("the destination needs the Service's name, as in svc/web")
	case max(len(q.Selector), len(q.Scheme), len(q.Method), len(q.Authority), len(q.Path)) > maxText:
		return fmt.Errorf("a filter is longer than %d bytes; shorten it", maxText)
	case !slices.Contains([]string{"", "http", "https"}, strings.ToLower(q.Scheme)):
		return fmt.Errorf("the scheme %.100q is not http or https", q.Scheme)
	case q.Method != "" && !httpguts.ValidHeaderFieldName(q.Method):
		return fmt.Errorf("%.100q is not an HTTP method: use one such as GET", q.Method)
	case !httpguts.ValidHostHeader(q.Authority):
		return fmt.Errorf("%.100q is not an authority: use a host and perhaps a port, such as web.shop:8080", q.Authority)
	case q.Path != "" && !isPathPrefix(q.Path):
		return fmt.Errorf("the path %.100q would match nothing: start it with a slash, escape it as in a URL, and leave out any query", q.Path)
	case q.MaxRPS != 0 && !ValidRPS(q.MaxRPS):
		return fmt.Errorf("%v requests a second is out of range: use %v to %v", q.MaxRPS, MinRPS, MaxRPS)
	case q.Detail != "" && len(q.Detail.Levels()) == 0:
		return fmt.Errorf("the detail %.100q is not requests, headers or credentials", q.Detail)
	}
	if _, err := labels.Parse(q.Selector); err != nil {
		return fmt.Errorf("the selector is malformed: %w; use one such as app=web,tier!=cache", err)
	}
	return nil
}

// ValidRPS reports whether a rate is within the limits. NaN is not.
func ValidRPS(rps float64) bool { return rps >= MinRPS && rps <= MaxRPS }

func isPathPrefix(path string) bool {
	return strings.HasPrefix(path, "/") && !strings.ContainsAny(path, "? ") && strings.ToValidUTF8(path, "") == path
}

// parameters names each text of a query in a URL.
func (q *Query) parameters() map[string]*string {
	return map[string]*string{
		"kind": &q.Target.Kind, "name": &q.Target.Name, "labelSelector": &q.Selector,
		"toNamespace": &q.To.Namespace, "toKind": &q.To.Kind, "toName": &q.To.Name,
		"scheme": &q.Scheme, "method": &q.Method, "authority": &q.Authority, "path": &q.Path, "detail": (*string)(&q.Detail),
	}
}

// ParseQuery reads and validates the parameters of a request, and fills in the defaults.
func ParseQuery(namespace, rawQuery string) (Query, error) {
	given, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Query{}, fmt.Errorf("the query string is malformed: %w", err)
	}
	if given.Get("fieldSelector") != "" {
		return Query{}, errors.New("field selectors are not supported: use the parameters kind and name")
	}
	q := Query{Target: Target{Namespace: namespace}, MaxRPS: DefaultRPS, Detail: Requests}
	for name, field := range q.parameters() {
		if text := given.Get(name); text != "" {
			*field = text
		}
	}
	if text := given.Get("maxRps"); text != "" {
		if q.MaxRPS, err = strconv.ParseFloat(text, 64); err != nil || !ValidRPS(q.MaxRPS) {
			return q, fmt.Errorf("maxRps %.100q is not a number from %v to %v", text, MinRPS, MaxRPS)
		}
	}
	return q, q.Validate()
}

// Root returns the path of a control plane's tap API.
func Root(controlPlane string) string {
	return "/apis/" + names.TapGroup(controlPlane) + "/" + names.TapVersion
}

// uri returns the path and parameters of a valid query, below Root. The API server would end anything but a watch after a minute.
func (q Query) uri() string {
	values := url.Values{"watch": {"true"}}
	for name, field := range q.parameters() {
		if *field != "" {
			values.Set(name, *field)
		}
	}
	if q.MaxRPS != 0 {
		values.Set("maxRps", strconv.FormatFloat(q.MaxRPS, 'f', -1, 64))
	}
	return "/namespaces/" + q.Target.Namespace + "/" + Resource + "?" + values.Encode()
}
