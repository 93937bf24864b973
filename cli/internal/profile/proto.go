package profile

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"example.com/linkerd/internal/serviceprofile"
)

var (
	// protoToken is space or a comment, in its first group, or else a name, a string or one character.
	protoToken = regexp.MustCompile(`(?s)^(?:(\s+|//[^\r\n]*|/\*.*?\*/)|[\w.]+|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|/\*|.)`)
	// The statements are matched with a space between their tokens.
	protoPackage = regexp.MustCompile(`^package (\w+(?: ?\. ?\w+)*)$`)
	protoService = regexp.MustCompile(`^service (\w+)$`)
	protoRPC     = regexp.MustCompile(`^rpc (\w+) \( [\w. ]+ \) returns \( [\w. ]+ \)$`)
)

// A protoReader finds the package and the methods in a Protocol Buffers file, and leaves the rest to protoc.
// It is no full parser because github.com/emicklei/proto never returns from a file that ends inside an rpc.
type protoReader struct {
	prefix, service string
	methods         []protoMethod
	depth           int
}

type protoMethod struct{ service, name string }

// ProtoRoutes returns a route for each method of each service in a Protocol Buffers file.
func ProtoRoutes(text string) ([]serviceprofile.Route, error) {
	file, err := readProto(text)
	if err != nil {
		return nil, err
	}
	uses := map[string]int{}
	for _, method := range file.methods {
		uses[method.name]++
	}
	routes := make([]serviceprofile.Route, len(file.methods))
	for i, method := range file.methods {
		path := method.service + "/" + method.name
		routes[i] = serviceprofile.Route{
			Name:      method.name,
			Condition: &serviceprofile.RequestMatch{Method: http.MethodPost, PathRegex: literal("/" + file.prefix + path)},
		}
		// Routes of one name would share their metrics.
		if uses[method.name] > 1 {
			routes[i].Name = path
		}
	}
	return routes, nil
}

func readProto(text string) (*protoReader, error) {
	if len(text) > maxProtoSize {
		return nil, fmt.Errorf("is larger than the limit of %d MiB; name the file that defines the service", maxProtoSize>>20)
	}
	var file protoReader
	if err := file.read(text); err != nil {
		return nil, err
	}
	if len(file.methods) == 0 {
		return nil, errors.New("defines no service with an rpc; imports are not followed, so name the file that does")
	}
	if len(file.methods) > maxRoutes {
		return nil, errTooManyRoutes
	}
	return &file, nil
}

func (r *protoReader) read(text string) error {
	var words []string
	// start is that of the statement.
	start := 0
	fault := func(at int, cause string) error {
		return fmt.Errorf("line %d: not valid Protocol Buffers: %s", strings.Count(text[:at], "\n")+1, cause)
	}
	for at := 0; at < len(text); {
		match := protoToken.FindStringSubmatch(text[at:])
		if len(words) == 0 && match[1] == "" {
			start = at
		}
		switch token := match[0]; {
		case match[1] != "":
		case token == "/*" || token == `"` || token == "'":
			return fault(at, token+" is never closed")
		case token == ";" || token == "{" || token == "}":
			if cause := r.statement(words, token); cause != "" {
				return fault(start, cause)
			}
			words = words[:0]
		default:
			words = append(words, token)
		}
		at += len(match[0])
	}
	if r.depth > 0 || len(words) > 0 {
		return fault(start, "the file ends too soon")
	}
	return nil
}

// statement takes the tokens before a semicolon or a brace, and returns what is wrong with them.
func (r *protoReader) statement(words []string, end string) (cause string) {
	switch text := strings.Join(words, " "); {
	case r.depth == 0 && end == "}":
		return "} closes nothing"
	case len(words) == 0:
	case r.depth == 0 && words[0] == "package":
		match := protoPackage.FindStringSubmatch(text)
		if match == nil || end != ";" {
			return "expected package NAME;"
		}
		r.prefix = strings.ReplaceAll(match[1], " ", "") + "."
	case r.depth == 0 && end == "{" && slices.Contains(words[:len(words)-1], "service"):
		match := protoService.FindStringSubmatch(text)
		if match == nil {
			return "expected service NAME {"
		}
		r.service = match[1]
	case r.depth == 1 && r.service != "" && (words[0] != "option" || slices.Contains(words, "returns")):
		match := protoRPC.FindStringSubmatch(text)
		if match == nil || end == "}" {
			return "expected rpc NAME (REQUEST) returns (RESPONSE);"
		}
		r.methods = append(r.methods, protoMethod{r.service, match[1]})
	}
	switch end {
	case "{":
		r.depth++
	case "}":
		if r.depth--; r.depth == 0 {
			r.service = ""
		}
	}
	return ""
}
