package profile

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/emicklei/proto"

	"example.com/linkerd/internal/serviceprofile"
)

// maxOpenBrackets bounds the parser's recursion. It is generous, as brackets in comments count too.
const maxOpenBrackets = 10_000

var parserPosition = regexp.MustCompile(`^.*?<input>:(\d+):\d+(?::| =) `)

// ProtoRoutes returns a route for each method of each service in a Protocol Buffers file.
func ProtoRoutes(text string) ([]serviceprofile.Route, error) {
	if mostOpenBrackets(text) > maxOpenBrackets {
		return nil, fmt.Errorf("nested more than %d levels deep", maxOpenBrackets)
	}
	file, err := proto.NewParser(strings.NewReader(text)).Parse()
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		return nil, errors.New(parserPosition.ReplaceAllString(first, "line $1: not valid Protocol Buffers: "))
	}
	type method struct{ service, name string }
	var methods []method
	prefix, uses := "", map[string]int{}
	for _, element := range file.Elements {
		switch element := element.(type) {
		case *proto.Package:
			prefix = element.Name + "."
		case *proto.Service:
			for _, member := range element.Elements {
				if rpc, ok := member.(*proto.RPC); ok {
					methods = append(methods, method{element.Name, rpc.Name})
					uses[rpc.Name]++
				}
			}
		}
	}
	if len(methods) == 0 {
		return nil, errors.New("defines no service with an rpc; imports are not followed, so name the file that does")
	}
	routes := make([]serviceprofile.Route, len(methods))
	for i, m := range methods {
		routes[i] = serviceprofile.Route{
			Name:      m.name,
			Condition: &serviceprofile.RequestMatch{Method: http.MethodPost, PathRegex: literal("/" + prefix + m.service + "/" + m.name)},
		}
		// Routes of one name would share their metrics.
		if uses[m.name] > 1 {
			routes[i].Name = m.service + "/" + m.name
		}
	}
	return routes, nil
}

func mostOpenBrackets(text string) (most int) {
	open := 0
	for _, c := range []byte(text) {
		switch c {
		case '{', '[':
			open++
			most = max(most, open)
		case '}', ']':
			open = max(0, open-1)
		}
	}
	return most
}
