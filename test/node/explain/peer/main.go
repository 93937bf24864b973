// Command peer is both ends of the calls in the explain suite. It answers HTTP/1 and HTTP/2 on every port among its arguments.
// A POST to /call has it make the call in the body, and say what became of that.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"example.com/linkerd/test/randompolicy"
)

// callTimeout only ends a call that hangs. No outcome is told by it.
const callTimeout = 30 * time.Second

func main() {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /call", makeCall)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Application", "reached")
		w.Header().Set(randompolicy.RouteHeader, r.Header.Get(randompolicy.RouteHeader))
	})
	failed := make(chan error)
	for _, port := range os.Args[1:] {
		server := &http.Server{Addr: ":" + port, Handler: mux, ReadHeaderTimeout: time.Minute, Protocols: &http.Protocols{}}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		go func() { failed <- server.ListenAndServe() }()
	}
	fmt.Fprintln(os.Stderr, "Error:", <-failed)
	os.Exit(1)
}

// makeCall answers with the outcome, then the route that the request took. The query has the addresses to call to and from.
func makeCall(w http.ResponseWriter, r *http.Request) {
	var call randompolicy.Call
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.URL.Query().Get("from"))}}
	conn, err := dialer.DialContext(ctx, "tcp", r.URL.Query().Get("to"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var outcome string
	if call.Protocol == "tcp" {
		outcome = sendBytes(conn)
	} else {
		outcome = sendRequest(ctx, conn, call)
	}
	if ctx.Err() != nil {
		outcome = "timeout"
	}
	fmt.Fprint(w, outcome)
}

// sendBytes sends what is not HTTP. Go's server answers that with a body, and the proxy never does.
func sendBytes(conn net.Conn) string {
	_, _ = io.WriteString(conn, "\x00\x01 these-bytes-are-in-no-known-protocol\r\n\r\n")
	if answer, _ := io.ReadAll(conn); strings.HasSuffix(string(answer), "\r\n\r\n400 Bad Request") {
		return "allowed"
	}
	return "closed"
}

func sendRequest(ctx context.Context, conn net.Conn, call randompolicy.Call) string {
	request, err := http.NewRequestWithContext(ctx, call.Method, "http://"+call.Host+call.Path, nil)
	if err != nil {
		return err.Error()
	}
	for _, header := range call.Headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	if call.Protocol == "grpc" {
		request.Header.Set("Content-Type", "application/grpc")
	}
	transport := &http.Transport{Protocols: &http.Protocols{}, DialContext: once(conn)}
	transport.Protocols.SetHTTP1(call.Protocol == "http")
	transport.Protocols.SetUnencryptedHTTP2(call.Protocol != "http")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "closed"
	}
	defer response.Body.Close()
	if response.Header.Get("X-Application") != "" {
		return "allowed " + response.Header.Get(randompolicy.RouteHeader)
	}
	status := fmt.Sprint("HTTP ", response.StatusCode)
	if code := response.Header.Get("Grpc-Status"); code != "" {
		status = "gRPC " + code
	}
	return cmp.Or(map[string]string{
		"HTTP 403": "denied", "gRPC 7": "denied", "HTTP 404": "no-route", "gRPC 5": "no-route", "HTTP 500": "invalid-route",
		"gRPC 13": "invalid-route",
	}[status], status+" "+response.Header.Get("L5d-Proxy-Error"))
}

// once hands the connection to a transport, and fails any retry.
func once(conn net.Conn) func(context.Context, string, string) (net.Conn, error) {
	unused := make(chan net.Conn, 1)
	unused <- conn
	return func(context.Context, string, string) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
			return nil, net.ErrClosed
		}
	}
}
