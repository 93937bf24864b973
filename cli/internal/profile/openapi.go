package profile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/serviceprofile"
)

const (
	extensionRetryable = "x-linkerd-retryable"
	extensionTimeout   = "x-linkerd-timeout"
	// maxReferences ends a circle of $ref.
	maxReferences = 32
)

var (
	methods   = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}
	parameter = regexp.MustCompile(`\{[^{}]*\}`)
	origin    = regexp.MustCompile(`^([^/]*:)?//[^/]*`)
)

type description struct {
	*yamledit.Document
	entries int
}

// count adds to the entries that have been read. A short file can name the same ones very many times.
func (api *description) count(entries int) error {
	if api.entries += entries; api.entries > maxEntries {
		return fmt.Errorf("with $ref expanded, the paths have more than the limit of %d fields, responses and servers", maxEntries)
	}
	return nil
}

type operation struct {
	// path is expanded, and follows each of the bases.
	bases []string
	path  string
	route serviceprofile.Route
}

func (o operation) segments() []string { return strings.Split(o.bases[0]+o.path, "/") }

// OpenAPIRoutes returns a route for each operation of a Swagger 2 or OpenAPI 3 description, in YAML or JSON.
func OpenAPIRoutes(text string) ([]serviceprofile.Route, error) {
	operations, err := readOperations(text)
	if err != nil {
		return nil, err
	}
	routes := make([]serviceprofile.Route, len(operations))
	for i := range operations {
		routes[i] = operations[i].route
	}
	return routes, nil
}

func readOperations(text string) ([]operation, error) {
	api, err := parseDescription(text)
	if err != nil {
		return nil, err
	}
	var operations []operation
	if paths := api.Value().Get("paths"); paths != nil {
		if paths, err = api.resolve(paths); err != nil {
			return nil, fmt.Errorf("line %d: paths: %w", api.Line("paths"), err)
		}
		for i, path := range paths.Keys {
			found, err := api.operations(path, paths.Items[i])
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", api.Line("paths", path), err)
			}
			if operations = append(operations, found...); len(operations) > maxRoutes {
				return nil, errTooManyRoutes
			}
		}
	}
	if len(operations) == 0 {
		return nil, errors.New("describes no operation under paths")
	}
	// The first route that matches wins, so /books/new must come before /books/{id}.
	slices.SortStableFunc(operations, func(a, b operation) int {
		return slices.CompareFunc(a.segments(), b.segments(), compareSegments)
	})
	return operations, nil
}

// isGreedy reports a parameter that spans segments, such as {path+}.
func isGreedy(text string) bool { return strings.HasSuffix(text, "+}") }

// compareSegments puts a fixed segment first, and then the one with more fixed text, as {id}.json has over {id}.
func compareSegments(a, b string) int {
	if isGreedy(a) != isGreedy(b) {
		if isGreedy(a) {
			return 1
		}
		return -1
	}
	a, b = parameter.ReplaceAllString(a, "\x00"), parameter.ReplaceAllString(b, "\x00")
	switch openA, openB := strings.Contains(a, "\x00"), strings.Contains(b, "\x00"); {
	case openA && openB:
		return cmp.Or(len(b)-len(a), strings.Compare(a, b))
	case openA:
		return 1
	case openB:
		return -1
	}
	return strings.Compare(a, b)
}

func parseDescription(text string) (api description, err error) {
	for _, section := range yamledit.Split(text) {
		document, err := section.Parse()
		switch {
		case err != nil:
			return api, err
		case document.Value().Is(yamledit.Null):
		case api.Document != nil:
			return api, fmt.Errorf("line %d: a second document starts; a file must describe one API", document.Line())
		default:
			api.Document = document
		}
	}
	if api.Document == nil || !api.hasVersion("swagger", "2") && !api.hasVersion("openapi", "3") {
		return api, errors.New(`not an API description: it has neither swagger: "2.0" nor openapi: 3.x`)
	}
	return api, nil
}

func (api *description) hasVersion(key, major string) bool {
	version := api.Value().Get(key)
	return version != nil && strings.HasPrefix(version.Text+".", major+".")
}

func (api *description) operations(path string, item *yamledit.Value) (operations []operation, err error) {
	if strings.HasPrefix(path, "x-") {
		return nil, nil
	}
	if !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("the path %q must start with /", path)
	}
	if item, err = api.resolve(item); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, method := range item.Keys {
		if !slices.Contains(methods, strings.ToLower(method)) {
			continue
		}
		found, err := api.operation(strings.ToUpper(method), path, item, item.Items[i])
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", strings.ToUpper(method), path, err)
		}
		operations = append(operations, found)
	}
	return operations, nil
}

func (api *description) operation(method, path string, item, written *yamledit.Value) (operation, error) {
	details, err := api.resolve(written)
	if err != nil {
		return operation{}, err
	}
	responses, responsesErr := api.resolve(cmp.Or(details.Get("responses"), &yamledit.Value{}))
	bases, basesErr := api.basePaths(item, details)
	declared, parametersErr := api.pathParameters(item, details)
	if err := cmp.Or(responsesErr, basesErr, parametersErr); err != nil {
		return operation{}, err
	}
	expanded := api.expand(path, declared)
	route := serviceprofile.Route{
		Name:            method + " " + bases[0] + path,
		Condition:       &serviceprofile.RequestMatch{Method: method, PathRegex: pathRegex(bases, expanded)},
		ResponseClasses: responseClasses(responses),
	}
	if retryable := details.Get(extensionRetryable); retryable != nil {
		if route.IsRetryable, err = strconv.ParseBool(retryable.Text); err != nil {
			return operation{}, errors.New(extensionRetryable + " must be true or false")
		}
	}
	if timeout := details.Get(extensionTimeout); timeout != nil {
		if route.Timeout = timeout.String(); route.Timeout == "" {
			return operation{}, errors.New(extensionTimeout + " must be a duration such as 250ms")
		}
	}
	return operation{bases, expanded, route}, nil
}

// target returns the map that a $ref points to.
func (api *description) target(reference string) (*yamledit.Value, error) {
	pointer, local := strings.CutPrefix(reference, "#/")
	if !local {
		return nil, fmt.Errorf("$ref %q is in another file; bundle the description into one first", reference)
	}
	target := api.Value()
	for key := range strings.SplitSeq(pointer, "/") {
		if unescaped, err := url.PathUnescape(key); err == nil {
			key = unescaped
		}
		target = target.Get(strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~"))
	}
	if !target.Is(yamledit.Map) {
		return nil, fmt.Errorf("$ref %q leads nowhere", reference)
	}
	return target, nil
}

// resolve follows the $ref of something that a route depends on. Fields beside it are kept.
func (api *description) resolve(item *yamledit.Value) (*yamledit.Value, error) {
	for range maxReferences {
		if err := api.count(len(item.Keys)); err != nil {
			return nil, err
		}
		if item.Get("$ref") == nil {
			return item, nil
		}
		target, err := api.target(item.Get("$ref").String())
		if err != nil {
			return nil, err
		}
		for i, key := range item.Keys {
			if key != "$ref" {
				if err := api.count(len(target.Keys)); err != nil {
					return nil, err
				}
				target = target.With(item.Items[i], key)
			}
		}
		item = target
	}
	return nil, errors.New("its $ref goes round in a circle")
}

// basePaths returns the one or more prefixes under which an operation is served.
func (api *description) basePaths(item, details *yamledit.Value) (bases []string, err error) {
	add := func(path string) {
		if path = strings.TrimSuffix("/"+strings.Trim(strings.TrimPrefix(path, "./"), "/"), "/"); path == "/." {
			path = ""
		}
		if !slices.Contains(bases, path) {
			bases = append(bases, path)
		}
	}
	for _, owner := range []*yamledit.Value{details, item, api.Value()} {
		if servers := owner.Get("servers"); servers != nil && len(servers.Items) > 0 {
			if len(servers.Items) > maxServers {
				return nil, fmt.Errorf("has more than the limit of %d servers", maxServers)
			}
			for _, server := range servers.Items {
				if server.Get("$ref") != nil {
					if server, err = api.resolve(server); err != nil {
						return nil, err
					}
				}
				add(serverPath(server))
			}
			return bases, api.count(len(servers.Items))
		}
	}
	add(api.Value().Get("basePath").String())
	return bases, nil
}

func serverPath(server *yamledit.Value) string {
	address := parameter.ReplaceAllStringFunc(server.Get("url").String(), func(variable string) string {
		if value := server.Get("variables", strings.Trim(variable, "{}"), "default"); value != nil {
			return value.Text
		}
		return variable
	})
	return origin.ReplaceAllString(address, "")
}

// withoutQuery drops a query or a fragment, by which some descriptions tell operations apart. It is no part of a request's path.
func withoutQuery(path string) string { return path[:strings.IndexAny(path+"?", "?#")] }

func pathRegex(bases []string, path string) string {
	expression := func(template string) string {
		pieces := parameter.Split(template, -1)
		var text strings.Builder
		text.WriteString(literal(pieces[0]))
		for i, name := range parameter.FindAllString(template, -1) {
			wildcard := "[^/]*"
			if isGreedy(name) {
				wildcard = ".*"
			}
			text.WriteString(wildcard + literal(pieces[i+1]))
		}
		return text.String()
	}
	path = withoutQuery(path)
	if len(bases) == 1 {
		return expression(bases[0] + path)
	}
	choices := make([]string, len(bases))
	for i := range bases {
		choices[i] = expression(bases[i])
	}
	return "(?:" + strings.Join(choices, "|") + ")" + expression(path)
}

// responseClasses has a class for each status and each range such as 5XX, of which those from 500 are failures.
func responseClasses(responses *yamledit.Value) (classes []serviceprofile.ResponseClass) {
	// Digits sort before X, so a single status comes before its range.
	for _, code := range slices.Sorted(slices.Values(responses.Keys)) {
		code = strings.ToUpper(code)
		lowest, err := strconv.ParseUint(strings.Replace(code, "XX", "00", 1), 10, 16)
		if err != nil || lowest < 100 || lowest > 599 {
			continue
		}
		status := serviceprofile.Range{Min: uint32(lowest), Max: uint32(lowest)}
		if strings.HasSuffix(code, "XX") {
			status.Max += 99
		}
		classes = append(classes, serviceprofile.ResponseClass{Condition: &serviceprofile.ResponseMatch{Status: &status}, IsFailure: lowest >= 500})
	}
	return classes
}
