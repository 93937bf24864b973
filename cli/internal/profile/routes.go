package profile

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/cli/internal/yamledit"
)

const (
	// maxRouteObjects keeps the routes of one port within what destination sends to a proxy.
	maxRouteObjects = 500
	// maxSlug leaves room in a name for the Service, the port and a hash.
	maxSlug = 100
	// maxMatchValue is the Gateway API's limit on a path, and on the name of a gRPC service or method.
	maxMatchValue = 1024

	catchAllSlug = "default"
	serviceLabel = "profile.linkerd.io/service"
)

var (
	errTooManyObjects = fmt.Errorf("has more than the limit of %d operations for --routes, which writes an object for each; "+
		"without that flag, one ServiceProfile holds them all", maxRouteObjects)

	wordStart  = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

// RouteOptions say what the routes of a Service cover.
type RouteOptions struct {
	// Port is zero for every port.
	Port uint16
	// CatchAll adds a route for the requests that no operation matches.
	CatchAll bool
}

// Routes are the Gateway API's objects for one Service. There is one for each operation, as a proxy's metrics do not tell rules apart.
type Routes struct {
	Objects []RouteObject
	// Warnings say what did not carry over.
	Warnings []string
}

// A RouteObject is an HTTPRoute or a GRPCRoute. The Gateway API's own types would print an empty status.
type RouteObject struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Spec       routeSpec         `json:"spec"`
}

type routeSpec struct {
	ParentRefs []gatewayv1.ParentReference `json:"parentRefs"`
	Rules      []routeRule                 `json:"rules"`
}

// A routeRule has no backends, so its requests go to the Service itself.
type routeRule struct {
	Matches any `json:"matches,omitempty"`
}

// A draft is a route that has yet to be given a name of its own.
type draft struct {
	// title is what the name is made from. id tells apart the drafts whose titles give the same name.
	title, id   string
	annotations map[string]string
	rules       []routeRule
}

func (r *Routes) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// add turns drafts into objects. The catch-all goes first, so that no request gets 404 while the rest are being applied.
func (r *Routes) add(kind string, service Service, options RouteOptions, drafts []draft) {
	prefix := service.Name + "."
	parent := gatewayv1.ParentReference{Group: new(gatewayv1.Group), Kind: new(gatewayv1.Kind("Service")), Name: gatewayv1.ObjectName(service.Name)}
	if options.Port != 0 {
		prefix += fmt.Sprint(options.Port, ".")
		parent.Port = new(gatewayv1.PortNumber(options.Port))
	}
	addObject := func(name string, route draft) {
		r.Objects = append(r.Objects, RouteObject{
			APIVersion: gatewayv1.GroupVersion.String(), Kind: kind,
			Metadata: metav1.ObjectMeta{
				Name: prefix + name, Namespace: service.Namespace, Labels: map[string]string{serviceLabel: service.Name}, Annotations: route.annotations,
			},
			Spec: routeSpec{ParentRefs: []gatewayv1.ParentReference{parent}, Rules: route.rules},
		})
	}
	if options.CatchAll {
		addObject(catchAllSlug, draft{rules: []routeRule{{}}})
	}
	uses := map[string]int{catchAllSlug: 1, "": 1}
	for _, route := range drafts {
		uses[slug(route.title)]++
	}
	for _, route := range drafts {
		name := slug(route.title)
		if uses[name] > 1 {
			// A counter would move to another operation when the description changes, and take its metrics along.
			name = strings.TrimPrefix(fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(route.id))), "-")
		}
		addObject(name, route)
	}
}

// slug turns "GET /books/{bookId}" into "get-books-book-id".
func slug(title string) string {
	words := separators.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(title, "$1-$2")), "-")
	return strings.Trim(words[:min(len(words), maxSlug)], "-")
}

// YAML returns the objects as a stream of documents.
func (r *Routes) YAML() (string, error) {
	documents := make([]string, len(r.Objects))
	for i, object := range r.Objects {
		text, err := json.Marshal(object)
		if err != nil {
			return "", err
		}
		value, err := yamledit.ParseValue(text)
		if err != nil {
			return "", err
		}
		documents[i] = value.YAML()
	}
	return strings.Join(documents, "---\n"), nil
}
