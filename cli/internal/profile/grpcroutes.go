package profile

import (
	"fmt"
	"regexp"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

var rpcPath = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*/[A-Za-z_]\w*$`)

// GRPCRoutes returns a GRPCRoute for each method of each service in a Protocol Buffers file.
func GRPCRoutes(service Service, options RouteOptions, text string) (*Routes, error) {
	file, err := readProto(text)
	if err != nil {
		return nil, err
	}
	if len(file.methods) > maxRouteObjects {
		return nil, errTooManyObjects
	}
	var drafts []draft
	taken := map[string]bool{}
	for _, method := range file.methods {
		fullName := file.prefix + method.service
		path := fullName + "/" + method.name
		switch {
		case len(fullName) > maxMatchValue || len(method.name) > maxMatchValue:
			return nil, fmt.Errorf("%.60s...: a name is longer than the Gateway API's limit of %d characters", path, maxMatchValue)
		case !rpcPath.MatchString(path):
			return nil, fmt.Errorf("%s: not valid Protocol Buffers: a name must not start with a digit", path)
		case taken[path]:
			return nil, fmt.Errorf("%s: not valid Protocol Buffers: the rpc is defined twice", path)
		}
		taken[path] = true
		matches := []gatewayv1.GRPCRouteMatch{{Method: &gatewayv1.GRPCMethodMatch{Service: &fullName, Method: &method.name}}}
		drafts = append(drafts, draft{title: method.service + "/" + method.name, id: path, rules: []routeRule{{Matches: matches}}})
	}
	routes := &Routes{}
	if options.Port == 0 {
		routes.warnf("these routes have clients treat every port of %s as gRPC; if it has a port that is not, name the gRPC port with --port", service.Name)
	}
	routes.add("GRPCRoute", service, options, drafts)
	return routes, nil
}
