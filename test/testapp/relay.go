package main

import (
	"context"
	"net/http"
	"net/http/httputil"
	"time"
)

// relay is an HTTP forward proxy on port 8080. Through it a test sends requests from this pod, and times each of them itself.
func relay(ctx context.Context) error {
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: time.Minute, Handler: &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
