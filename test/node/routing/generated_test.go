package routing_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// testGenerated applies what profile --routes prints, and reads in the client's metrics which route each request took.
// By age and by name, the route of /books/{id} comes before the two narrower ones.
func (m mesh) testGenerated(t *testing.T) {
	const (
		openAPI = "{openapi: 3.1.0, paths: {'/books/{id}': {get: {x-linkerd-timeout: 1s}}, '/books/{id}.json': {get: {}}, /books/new: {get: {}}}}"
		proto   = "package grpc.health.v1; service Health { rpc Check(Request) returns (Response); }"
	)
	m.Admin.Apply(t, service("generated", "v1", ""))
	m.Admin.WithStdin(openAPI).LinkerdApply(t, "profile", "--routes", "-n", shop, "--port=80", "--open-api=-", "generated")
	m.Admin.WithStdin(proto).LinkerdApply(t, "profile", "--routes", "-n", shop, "--port=9090", "--proto=-", "generated")

	metrics := "http://" + net.JoinHostPort(m.ReadyPod(t, shop, "client").Status.PodIP, "4191") + "/metrics"
	counted := func(route string) error {
		text, err := harness.Get(t.Context(), metrics)
		if err != nil {
			return err
		}
		for line := range strings.Lines(text) {
			if strings.Contains(line, "_route_request_statuses_total{") && strings.Contains(line, `route_name="generated.`+route+`"`) {
				return nil
			}
		}
		return fmt.Errorf("no request is counted for %s", route)
	}
	send := m.relay(t)
	for path, route := range map[string]string{
		"/books/1": "80.get-books-id", "/books/1.json": "80.get-books-id-json", "/books/new": "80.get-books-new", "/other": "80.default",
	} {
		harness.Eventually(t, path+" to take the route "+route, func() error {
			if got := send(http.MethodGet, "http://generated"+path, nil); got.status != http.StatusOK {
				return fmt.Errorf("got %+v", got)
			}
			return counted(route)
		})
	}
	if got := send(http.MethodGet, "http://generated/books/1?delay=10s", nil); got.status != http.StatusGatewayTimeout {
		t.Errorf("the operation's timeout gave %+v", got)
	}
	harness.Eventually(t, "a call to take the method's route", func() error {
		if report := m.call(t, shop, 1, "grpc://generated:9090"); report.Failed > 0 {
			return fmt.Errorf("got %+v", report)
		}
		return counted("9090.health-check")
	})
}
