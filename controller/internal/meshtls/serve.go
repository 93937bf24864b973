// Package meshtls lets a component serve proxies without a sidecar of its own: it ends their TLS, and keeps the
// component's mesh certificate current.
package meshtls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/expiry"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/pki"
)

// A Certificate is a component's own mesh certificate, with its Leaf set.
type Certificate = live.Value[*tls.Certificate]

// Serve answers gRPC on a.Addr until ctx ends. The component is not ready without a current certificate.
//
// When the component starts to drain, every client is sent GOAWAY, but open streams go on and new connections are
// still taken, as the Service may point here a little longer. When ctx ends, streams end cleanly, and proxies reopen them.
// To that end register is called twice, and must register the same services each time.
func Serve(ctx context.Context, a *app.App, cert *Certificate, register func(grpc.ServiceRegistrar), options ...grpc.ServerOption) error {
	addrs := []string{a.Addr}
	if a.SecondAddr != "" {
		addrs = append(addrs, a.SecondAddr)
	}
	var listeners []net.Listener
	for _, addr := range addrs {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		a.Log.Info("listening", "addr", listener.Addr().String(), "tls", true)
		listeners = append(listeners, closingWhenAside(ctx, a, listener))
	}
	watchOver(a, cert)

	guard := &guard{running: ctx, clock: a.Clock, log: a.Log}
	newServer := func() *grpc.Server {
		server := grpc.NewServer(append(serverOptions(cert, guard), options...)...)
		register(server)
		return server
	}
	first, second := newServer(), newServer()
	shared := share(listeners)
	a.Go(func() error { return serveUntil(ctx, a, a.Draining, first, shared.view()) })
	a.Go(func() error {
		select {
		case <-a.Draining:
		case <-ctx.Done():
		}
		return serveUntil(ctx, a, ctx.Done(), second, shared.view())
	})
	context.AfterFunc(ctx, shared.close)
	return nil
}

// serveUntil takes connections until leave closes, and then gives their calls until shortly after the end of ctx.
func serveUntil(ctx context.Context, a *app.App, leave <-chan struct{}, server *grpc.Server, listener net.Listener) error {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		select {
		case <-leave:
		case <-ctx.Done():
		}
		server.GracefulStop()
	}()
	a.Go(func() error {
		<-ctx.Done()
		live.Sleep(context.WithoutCancel(ctx), a.Clock, app.ShutdownTimeout, stopped)
		server.Stop()
		return nil
	})
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func serverOptions(cert *Certificate, guard *guard) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(newCredentials(&tls.Config{
			MinVersion: tls.VersionTLS13,
			// A proxy has no certificate before its first Certify, and an expired one when it most needs another.
			ClientAuth:             tls.NoClientCert,
			NextProtos:             []string{"h2"},
			SessionTicketsDisabled: true,
			// Small first records help a browser to start early. Here each would only cost another system call.
			DynamicRecordSizingDisabled: true,
			GetCertificate:              func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(cert) },
		})),
		grpc.ConnectionTimeout(requestTimeout),
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.MaxHeaderListSize(maxHeaderSize),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 10 * time.Minute, Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// There is a connection for each proxy, nearly always idle: TLS buffers its reads already, and requests are small.
		grpc.ReadBufferSize(0),
		grpc.StaticStreamWindowSize(maxMessageSize),
		grpc.StaticConnWindowSize(maxMessageSize),
		grpc.InTapHandle(guard.admit),
		grpc.ChainUnaryInterceptor(guard.unary),
		grpc.ChainStreamInterceptor(guard.stream),
	}
}

func current(cert *Certificate) (*tls.Certificate, error) {
	pair, ok := cert.Get()
	if !ok {
		return nil, errors.Join(errors.New("no mesh certificate yet"), cert.Err())
	}
	return pair, nil
}

func watchOver(a *app.App, cert *Certificate) {
	a.ReadyWhen(func() error {
		pair, err := current(cert)
		if err != nil {
			return err
		}
		return pki.CheckDates(pair.Leaf, a.Clock.Now())
	})
	expiry.Export(a.Metrics, expiry.MeshServing, func() (*x509.Certificate, error) {
		pair, err := current(cert)
		if err != nil {
			return nil, err
		}
		return pair.Leaf, cert.Err()
	})
}
