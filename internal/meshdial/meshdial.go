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

// Dial returns a client of the server at addr, which must prove the mesh identity name under roots. It connects at the first call.
func Dial(addr, name string, roots []*x509.Certificate) (*grpc.ClientConn, error) {
	// gRPC's own TLS insists on ALPN, so it is handed connections that are already secure.
	return grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return dialer(name, roots).DialContext(ctx, "tcp", addr)
		}))
}

// Chain returns the certificates that the server at addr presents, leaf first, after verifying them as Dial does.
func Chain(ctx context.Context, addr, name string, roots []*x509.Certificate) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	d := dialer(name, roots)
	d.Config.VerifyConnection = func(state tls.ConnectionState) error {
		chain = state.PeerCertificates
		return nil
	}
	conn, err := d.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return chain, conn.Close()
}

func dialer(name string, roots []*x509.Certificate) *tls.Dialer {
	return &tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS13, ServerName: name, RootCAs: pki.Pool(roots...)}}
}
