package meshhttp

import (
	"context"
	"crypto/tls"
	"net"

	"google.golang.org/grpc"

	"example.com/linkerd/internal/meshdial"
)

// DialProxy returns a gRPC client of the proxy at addr, which must prove the mesh identity name. It connects at the first call.
func (p *Peer) DialProxy(addr, name string) (*grpc.ClientConn, error) {
	return meshdial.DialSecured(name, func(ctx context.Context) (net.Conn, error) {
		settings, err := p.config()
		if err != nil {
			return nil, err
		}
		settings.ServerName = name
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: settings}).DialContext(ctx, "tcp", addr)
	})
}
