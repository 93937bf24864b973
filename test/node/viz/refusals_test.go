package viz_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/harness"
)

// denied is a total outage from the default policy deny, for callers of every kind.
func (l lab) denied(t *testing.T) {
	l.sendFailing(t, "", 110, "http://"+net.JoinHostPort(l.ips["vault"], "8080"))
	l.sendFailing(t, "caller", 30, "http://vault/")
	l.sendFailing(t, "caller", 10, "grpc://vault:9090")
	l.sendFailing(t, "friend", 3, "tcp://vault:7070")
	// A client cannot tell a refused connection from one that timed out on the way, so the server's proxy says how many there were.
	page := l.Admin.Linkerd(t, "diagnostics", "proxy-metrics", "-n", labNamespace, "deploy/vault").OK()
	counter := regexp.MustCompile(`(?m)^inbound_tcp_authz_deny_total\{.*client_id="friend\..*\} ([1-3])$`).FindStringSubmatch(page)
	if counter == nil {
		t.Fatalf("the proxy refused no connection:\n%s", page)
	}
	tcp := counter[1]

	l.shows(t, "stat deploy/vault", `deploy/vault 1/1 0.00% `+timing+` 26.67% \d+ 15`+tcp+` 0`,
		`To see whose calls .* 'linkerd viz authz -n lab deploy/vault'.`)
	l.shows(t, "edges deploy/vault", `\(unmeshed\) - deploy/vault lab PLAINTEXT 0.00% `+timing+` 0.00% \d+ 110 0`,
		`deploy/caller lab deploy/vault lab mtls 0.00% `+timing+` 100% \d+ 40 0`,
		`deploy/friend lab deploy/vault lab mtls - `+timing+` - \d+ `+tcp+` 0`)
	l.shows(t, "stat svc/vault", `svc/vault - 0.00% `+timing+` 100% \d+ 4`+tcp+` 0`)
	l.shows(t, "stat deploy --to deploy/vault", `deploy/caller 1/1 0.00% `+timing+` 100% \d+ 40 0`)
	l.shows(t, "stat deploy/vault --from deploy/caller", `deploy/vault 1/1 0.00% `+timing+` 100% \d+ 40 0`)
	l.shows(t, "routes svc/vault", `svc/vault \[default\] vault.lab:80 - 0.00% `+timing+` 100% 30 0`,
		`svc/vault \[default\] vault.lab:9090 - 0.00% `+timing+` 100% 10 0`)
	l.shows(t, "routes deploy/vault", `deploy/vault \[refused\] :8080 - 0.00% `+timing+` \S+ 140 0`)
	output := l.shows(t, "viz authz deploy/vault", `8080 default:deny \* \(unmeshed\) DENIED - 110`, `8080 default:deny \* caller.lab DENIED - 30`,
		`9090 default:deny \* caller.lab DENIED - 10`, `7070 default:deny - friend.lab DENIED - `+tcp+` tcp`)
	_, advice, _ := strings.Cut(output, "\n  linkerd authz explain")
	wantAll(t, "what the advice prints", l.Admin.Shell(t, "linkerd authz explain"+advice).Fails().Stdout, "kind: AuthorizationPolicy")

	rows, err := ask[struct {
		Port  int
		Calls []metricsapi.AuthzStat
	}](t, l.Admin, "viz", "authz", "deploy/vault", "-n", labNamespace, "-t", labWindow)
	refused := 0
	for _, row := range rows {
		for _, call := range row.Calls {
			if call.Port == row.Port && call.Outcome == metricsapi.Denied {
				refused += call.Count
			}
		}
	}
	if err != nil || fmt.Sprint(refused) != "15"+tcp {
		t.Errorf("the JSON has %d refusals in %+v: %v", refused, rows, err)
	}

	address := dashboard(t, l.owner, "--show=prometheus")
	harness.Eventually(t, "the alert to begin", func() error {
		l.send(t, "caller", 1, "http://vault/")
		return hasSeries(t, address, `ALERTS{alertname="LinkerdCallsRefused",namespace="lab",workload="vault"}`)
	})
	harness.Eventually(t, "the history to show the outage", func() error {
		body := l.viewer.Kubectl(t, "get", "--raw", metricsapi.Root(plane)+"/namespaces/lab/workloadstats?name=vault&history=true&window=20s").OK()
		if l.send(t, "caller", 1, "http://vault/"); !strings.Contains(body, `0],"latencyP95Ms"`) {
			return errors.New(body)
		}
		return nil
	})
}

func hasSeries(t *testing.T, prometheus, query string) error {
	body, err := harness.Get(t.Context(), prometheus+"/api/v1/query?query="+url.QueryEscape(query))
	if err == nil && !strings.Contains(body, `"value"`) {
		err = errors.New("no results")
	}
	return err
}

// routedAndLimited has two callers in one namespace, of which policy refuses one and limits the other.
func (l lab) routedAndLimited(t *testing.T) {
	l.sendFailing(t, "caller", 12, "http://guarded/items")
	l.sendFailing(t, "friend", 7, "http://guarded/other")
	report := l.send(t, "friend", 40, "http://guarded/items")
	limited := report.Errors["HTTP 429"]
	if limited == 0 || limited != report.Failed || limited == report.Sent {
		t.Fatalf("want some requests limited and the rest served, got %+v", report)
	}
	served := float64(report.Sent - limited)
	l.shows(t, "stat deploy/guarded", fmt.Sprintf(`deploy/guarded 1/1 %.2f%% %s 100%% \d+ 19 %d`, 100*served/59, timing, limited))
	l.shows(t, "edges deploy/guarded", `deploy/caller lab deploy/guarded lab mtls 0.00% `+timing+` 100% \d+ 12 0`,
		fmt.Sprintf(`deploy/friend lab deploy/guarded lab mtls %.2f%% %s 100%% \d+ 7 %d`, 100*served/47, timing, limited))
	l.shows(t, "routes deploy/guarded", fmt.Sprintf(`deploy/guarded items :8080 HTTPRoute %.2f%% %s 100%% 12 0`, 100*served/(served+12), timing),
		fmt.Sprintf(`deploy/guarded \[refused\] :8080 - 0.00%% %s 100%% 7 %d`, timing, limited))
	l.shows(t, "viz authz deploy/guarded", `8080 guarded-http items caller.lab DENIED - 12`, `8080 guarded-http - friend.lab NO-ROUTE - 7`,
		fmt.Sprintf(`8080 guarded-http - friend.lab RATE-LIMITED slowly %d`, limited),
		fmt.Sprintf(`8080 guarded-http items friend.lab allowed friend-only %.0f \S+ 100%%`, served))
	l.shows(t, "stat deploy/friend svc/guarded ns/lab -o wide", `deploy/friend 1/1`, `svc/guarded - .* 19 \d+ 59`, `ns/lab 7/7`)
}

// plaintext sends one burst each to ports that the kubelet probes too. The probes alone must show nothing.
func (l lab) plaintext(t *testing.T) {
	if output := l.shows(t, "edges deploy open raw quiet"); strings.Contains(output, "(unmeshed)") {
		t.Fatalf("a probe shows as a caller:\n%s", output)
	}
	l.send(t, "", 20, "http://"+net.JoinHostPort(l.ips["open"], "8080"))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", net.JoinHostPort(l.ips["raw"], "8080"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "this is not HTTP, and is in plaintext\r\n\r\n")
	_, _ = io.ReadAll(conn)

	output := l.shows(t, "edges deploy open raw quiet -o wide",
		`\(unmeshed\) - deploy/open lab PLAINTEXT 100% `+timing+` 0.00% \d+ 0 0 20`, `\(unmeshed\) - deploy/raw lab PLAINTEXT -`)
	if regexp.MustCompile(`\(unmeshed\) .*deploy/quiet`).MatchString(output) {
		t.Errorf("a TCP probe shows as a caller:\n%s", output)
	}

	l.send(t, "friend", 5, "tcp://quiet:7070")
	l.shows(t, "stat deploy/quiet -o wide", `deploy/quiet 1/1 - `+timing+` - \d+ 0 0 0 5 \S*1 \S*\d`)
	pods := l.viewer.Kubectl(t, "get", "--raw", metricsapi.Root(plane)+"/namespaces/lab/workloadstats?kind=pod&owner=/deployment/quiet&window="+labWindow).OK()
	if strings.Count(pods, `"kind":"pod"`) != 1 || !strings.Contains(pods, `"mtlsShare":1}`) {
		t.Errorf("want the one pod of quiet, with all its bytes under mutual TLS, got %s", pods)
	}
}

// noEndpoints calls a Service whose pods have all gone. No server counts those requests.
func (l lab) noEndpoints(t *testing.T) {
	l.sendFailing(t, "friend", 4, "http://void/")
	l.shows(t, "stat svc/void -o wide", `svc/void - 0.00% `+timing+` - 0 0 0 4`)
	l.shows(t, "edges deploy/friend", `deploy/friend lab svc/void lab - 0.00%`)
	l.shows(t, "routes svc/void", `svc/void \[default\] void.lab:80 - 0.00%`)
}

// egress calls a server on the node, from a proxy that notes host names and from one that does not.
func (l lab) egress(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(harness.NodeIP, "0"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	l.send(t, "caller", 6, "http://"+net.JoinHostPort(outsideHost, port))
	l.send(t, "friend", 8, "http://"+net.JoinHostPort(outsideHost, port))
	l.shows(t, "edges deploy caller friend -o wide", `deploy/caller lab `+outsideHost+` - PLAINTEXT 100% `+timing+` 0.00% \d+ 0 0 6`,
		`deploy/caller lab \(external\) - PLAINTEXT - `+timing+` - \d+ 0 0 0`, `deploy/friend lab \(external\) - PLAINTEXT 100% `+timing+` 0.00% \d+ 0 0 8`)
	l.shows(t, "stat deploy/caller -o wide", `deploy/caller .* \d+\.\d\d%`)

	l.Admin.Apply(t, `{apiVersion: policy.linkerd.io/v1alpha1, kind: EgressNetwork, metadata: {namespace: lab, name: node},
		spec: {trafficPolicy: Deny, networks: [{cidr: `+harness.NodeIP+`/32}]}}`)
	harness.Eventually(t, "the EgressNetwork to refuse a request", func() error {
		if report := l.send(t, "caller", 1, "http://"+net.JoinHostPort(outsideHost, port)); report.Errors["HTTP 403"] != 1 {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
	l.shows(t, "edges deploy/caller", `deploy/caller lab `+outsideHost+` - PLAINTEXT \d\d\.\d\d% `+timing+` 0.00% \d+ 1 0`)
	l.shows(t, "routes deploy/caller --outbound", `deploy/caller \[default\] egressnetwork/node - 0.00% `+timing+` - 1 0`)
}

// namedClients admits one ServiceAccount to Prometheus, and then drops it while its proxy still has a connection.
func (l lab) namedClients(t *testing.T) {
	const query = "http://linkerd-prometheus.linkerd:9091/api/v1/query?query=up"
	await := func(what string, failed int) {
		t.Helper()
		harness.Eventually(t, what, func() error {
			if report := l.send(t, "raw", 1, query); report.Failed != failed {
				return fmt.Errorf("got %+v", report)
			}
			return nil
		})
	}
	l.sendFailing(t, "raw", 1, query)
	l.owner.LinkerdApply(t, "upgrade", "control-plane", "--set", "prometheus.clients={raw.lab}")
	await("the named client to be admitted", 0)
	l.sendFailing(t, "open", 1, query)
	l.sendFailing(t, "raw", 1, "http://linkerd-prometheus.linkerd:9091/api/v1/status/config")
	wantAll(t, "viz check", l.Admin.Linkerd(t, "viz", "check", "--proxy").OK(), "the metrics API has", "Prometheus scrapes the proxies")
	l.owner.LinkerdApply(t, "upgrade", "control-plane", "--unset", "prometheus.clients")
	await("the dropped client to be refused", 1)
}
