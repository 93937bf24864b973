package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"example.com/linkerd/test/testapp/load"
)

// serve answers with its name in three protocols: HTTP/1, gRPC (the health service),
// and TCP, where it speaks first and then echoes.
func serve(ctx context.Context, args []string) error {
	hostname, _ := os.Hostname()
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	name := flags.String("name", hostname, "what to answer")
	share := flags.Float64("fail", 0, "the share of HTTP requests, apart from /healthz, to answer with 500")
	drain := flags.Duration("drain", 0, "how long to keep serving after SIGTERM")
	httpAddr := flags.String("http", ":8080", "HTTP address")
	grpcAddr := flags.String("grpc", ":9090", "gRPC address")
	tcpAddr := flags.String("tcp", ":7070", "TCP address")
	if err := flags.Parse(args); err != nil {
		return err
	}

	httpServer := &http.Server{Handler: handler(*name, *share), ReadHeaderTimeout: time.Minute}
	grpcServer := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := grpc.SetHeader(ctx, metadata.Pairs(load.NameHeader, *name)); err != nil {
			return nil, err
		}
		return next(ctx, request)
	}))
	grpc_health_v1.RegisterHealthServer(grpcServer, health.NewServer())

	failed := make(chan error, 3)
	// HTTP comes last, so that a probe of it vouches for all three.
	for _, server := range []struct {
		addr  string
		serve func(net.Listener) error
	}{
		{*tcpAddr, func(listener net.Listener) error { return greet(listener, *name) }},
		{*grpcAddr, grpcServer.Serve},
		{*httpAddr, httpServer.Serve},
	} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", server.addr)
		if err != nil {
			return err
		}
		go func() { failed <- server.serve(listener) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		time.Sleep(*drain)
		return nil
	}
}

// handler answers every path, and /headers with those of the request. The queries ?fail=SHARE and ?delay=DURATION make it misbehave.
func handler(name string, defaultShare float64) http.Handler {
	var count atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) })
	mux.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(load.ClientHeader, r.Header.Get("l5d-client-id"))
		if delay, err := time.ParseDuration(r.FormValue("delay")); err == nil {
			select {
			case <-time.After(delay):
			case <-r.Context().Done():
			}
		}
		share, err := strconv.ParseFloat(r.FormValue("fail"), 64)
		if err != nil {
			share = defaultShare
		}
		// Failures are spread evenly, not drawn at random, so that tests can count on them.
		if n := float64(count.Add(1)); int64(n*share) > int64((n-1)*share) {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintln(w, name)
	})
	return mux
}

func greet(listener net.Listener, name string) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			fmt.Fprintln(conn, name)
			_, _ = io.Copy(conn, conn)
		}()
	}
}
