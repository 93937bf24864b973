package profile

import (
	"cmp"
	"regexp"
	"strings"

	"example.com/linkerd/cli/internal/yamledit"
)

// The two parameters of an expanded path.
const (
	oneSegment  = "{}"
	anySegments = "{+}"
)

var (
	// writtenParameter allows for the braces of an inline expression, as in {id:[0-9]{4}}.
	writtenParameter = regexp.MustCompile(`\{(?:[^{}]|\{[^{}]*\})*\}`)
	negatedClass     = regexp.MustCompile(`\[\^[^\]]*\]`)
	plainSegment     = regexp.MustCompile(`^[\w~-]+$`)
)

// pathParameters returns by name the path parameters of an operation, which override those of its path item.
func (api *description) pathParameters(item, details *yamledit.Value) (map[string]*yamledit.Value, error) {
	found := map[string]*yamledit.Value{}
	for _, owner := range []*yamledit.Value{item, details} {
		list := cmp.Or(owner.Get("parameters"), &yamledit.Value{})
		if err := api.count(len(list.Items)); err != nil {
			return nil, err
		}
		for _, written := range list.Items {
			if declared := api.lookUp(written); declared.Get("in").String() == "path" {
				found[declared.Get("name").String()] = declared
			}
		}
	}
	return found, nil
}

// lookUp follows the $ref of a parameter or a schema. It returns nil for one that it cannot follow: these are often
// kept in another file, and a route seldom depends on them.
func (api *description) lookUp(value *yamledit.Value) *yamledit.Value {
	for range maxReferences {
		if value.Get("$ref") == nil {
			return value
		}
		value, _ = api.target(value.Get("$ref").String())
	}
	return nil
}

// expand rewrites each parameter of a path as the segments that it stands for: fixed ones, oneSegment and anySegments.
func (api *description) expand(path string, declared map[string]*yamledit.Value) string {
	return writtenParameter.ReplaceAllStringFunc(path, func(written string) string {
		name := written[1 : len(written)-1]
		if at := strings.IndexAny(name, "=:"); at >= 0 && name[at] == '=' {
			// This is a template of google.api.http, such as {name=shelves/*}.
			return strings.NewReplacer("**", anySegments, "*", oneSegment).Replace(name[at+1:])
		} else if at >= 0 {
			return expandPattern(name[at+1:])
		}
		details := declared[name]
		schema := cmp.Or(api.lookUp(details.Get("schema")), details)
		switch {
		case strings.HasPrefix(name, "?"):
			// This is the query of a URI template, which is no part of the path.
			return ""
		case strings.Trim(name, "+*") != name, isTrue(details.Get("allowReserved")), isTrue(details.Get("x-ms-skip-url-encoding")),
			schema.Get("format").String() == "path":
			return anySegments
		}
		return expandPattern(schema.Get("pattern").String())
	})
}

func isTrue(value *yamledit.Value) bool { return value != nil && value.Text == "true" }

// expandPattern keeps only the shape of a parameter's regular expression, whose dialect may not be the proxy's.
func expandPattern(pattern string) string {
	pattern = strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(pattern, "^"), "$"), `\/`, "/")
	pattern = negatedClass.ReplaceAllString(pattern, `\w`)
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		switch {
		case segment == ".*" || segment == ".+" || pattern == "path":
			segments[i] = anySegments
		case segment == `\w+` || segment == `\w*` || len(segments) == 1:
			segments[i] = oneSegment
		case !plainSegment.MatchString(segment):
			return anySegments
		}
	}
	return strings.Join(segments, "/")
}
