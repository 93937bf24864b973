// Package meshdial connects to linkerd-identity and linkerd-destination as the proxy does: TLS 1.3 with no ALPN and no
// client certificate, to a server named by its mesh identity whatever its address, then HTTP/2.
package meshdial

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"example.com/linkerd/internal/pki"
)

// Window is the size of the flow-control windows. With none set, gRPC answers each message with a ping to size them.
const Window = 1 << 20

// A Transport opens the TCP connection, or something that stands for it.
type Transport func(context.Context) (net.Conn, error)

// Dial returns a client of the server at addr, which must prove the mesh identity name under roots. It connects at the first call.
func Dial(addr, name string, roots []*x509.Certificate) (*grpc.ClientConn, error) {
	return DialOver(tcp(addr), name, roots)
}

// DialOver is Dial over another transport, such as a port-forward.
func DialOver(transport Transport, name string, roots []*x509.Certificate) (*grpc.ClientConn, error) {
	return DialSecured(name, func(ctx context.Context) (net.Conn, error) {
		conn, err := secure(ctx, transport, name, roots)
		if err != nil {
			return nil, err
		}
		return conn, nil
	})
}

// DialSecured returns a client over a transport that has done the TLS handshake itself.
func DialSecured(name string, secured Transport) (*grpc.ClientConn, error) {
	// gRPC's own TLS insists on ALPN, so it is handed connections that are already secure.
	return grpc.NewClient("passthrough:///"+name,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(Window), grpc.WithStaticConnWindowSize(Window),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return secured(ctx) }))
}

// Chain returns the certificates that the server at addr presents, leaf first, after verifying them as Dial does.
func Chain(ctx context.Context, addr, name string, roots []*x509.Certificate) ([]*x509.Certificate, error) {
	conn, err := secure(ctx, tcp(addr), name, roots)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates, nil
}

func tcp(addr string) Transport {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", addr) }
}

func secure(ctx context.Context, transport Transport, name string, roots []*x509.Certificate) (*tls.Conn, error) {
	raw, err := transport(ctx)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, &tls.Config{MinVersion: tls.VersionTLS13, ServerName: name, RootCAs: pki.Pool(roots...)})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}
