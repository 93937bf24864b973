// Package load sends steady requests to testapp servers and counts what comes back.
package load

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

const (
	// NameHeader carries the server's name in gRPC answers.
	NameHeader = "testapp-name"
	// ClientHeader carries, in HTTP answers, the mesh identity that the server's proxy saw. It is empty if the request was plaintext.
	ClientHeader = "testapp-client"
	// Shorter than a proxy waits to detect a protocol, so that a port wrongly taken for HTTP fails.
	requestTimeout = 8 * time.Second
	maxErrorKinds  = 20
)

// A Report is the outcome of a run.
type Report struct {
	Sent   int `json:"sent"`
	Failed int `json:"failed"`
	// Servers counts good answers by the name of the server.
	Servers map[string]int `json:"servers"`
	// Errors counts failures by their text, such as "HTTP 403".
	Errors map[string]int `json:"errors"`
}

// A call makes one request and returns the name of the server that answered.
type call func(context.Context) (string, error)

// Run calls each URL, one request at a time and with no retry, until it has had that many requests or ctx ends.
// Zero requests means no limit.
func Run(ctx context.Context, urls []string, requests int, interval time.Duration) (*Report, error) {
	var calls []call
	for _, text := range urls {
		call, err := newCall(text)
		if err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	report := &Report{Servers: map[string]int{}, Errors: map[string]int{}}
	var mu sync.Mutex
	var callers sync.WaitGroup
	for _, call := range calls {
		callers.Go(func() {
			for sent := 0; ctx.Err() == nil && (requests == 0 || sent < requests); sent++ {
				// The end of the run must not fail the request in flight.
				deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
				server, err := call(deadline)
				cancel()
				mu.Lock()
				report.record(server, err)
				mu.Unlock()
				time.Sleep(interval)
			}
		})
	}
	callers.Wait()
	return report, nil
}

func (r *Report) record(server string, err error) {
	r.Sent++
	if err == nil {
		r.Servers[strings.TrimSpace(server)]++
		return
	}
	r.Failed++
	if text := err.Error(); len(r.Errors) < maxErrorKinds || r.Errors[text] > 0 {
		r.Errors[text]++
	}
}

func newCall(text string) (call, error) {
	target, err := url.Parse(text)
	if err != nil {
		return nil, err
	}
	switch target.Scheme {
	case "http":
		return func(ctx context.Context) (string, error) { return callHTTP(ctx, text) }, nil
	case "tcp":
		return func(ctx context.Context) (string, error) { return callTCP(ctx, new(net.Dialer), target.Host) }, nil
	case "tls":
		// The user of tls://NAME@ADDRESS is the server name. Only where the connection goes is under test.
		dialer := &tls.Dialer{Config: &tls.Config{ServerName: target.User.Username(), InsecureSkipVerify: true}}
		return func(ctx context.Context) (string, error) { return callTCP(ctx, dialer, target.Host) }, nil
	case "grpc":
		conn, err := grpc.NewClient("passthrough:///"+target.Host, grpc.WithTransportCredentials(insecure.NewCredentials()))
		return func(ctx context.Context) (string, error) { return callGRPC(ctx, conn) }, err
	}
	return nil, fmt.Errorf("%s: use an http://, grpc://, tcp:// or tls:// URL", text)
}

func callHTTP(ctx context.Context, target string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("HTTP %d", response.StatusCode)
	}
	name, _, _ := strings.Cut(string(body), "\n")
	return name, err
}

func callGRPC(ctx context.Context, conn *grpc.ClientConn) (string, error) {
	var header metadata.MD
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&header))
	return strings.Join(header.Get(NameHeader), ","), err
}

func callTCP(ctx context.Context, dialer interface {
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)
}, addr string,
) (string, error) {
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	lines := bufio.NewReader(conn)
	name, err := lines.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("waiting for the greeting: %w", err)
	}
	fmt.Fprintln(conn, "ping")
	if echo, err := lines.ReadString('\n'); err != nil {
		return "", fmt.Errorf("waiting for the echo: %w", err)
	} else if echo != "ping\n" {
		return "", fmt.Errorf("the echo was %q", echo)
	}
	return name, nil
}
