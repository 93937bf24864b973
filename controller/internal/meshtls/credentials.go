package meshtls

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
)

// proxyCredentials is gRPC's server TLS without its demand for ALPN, which the proxy does not offer.
type proxyCredentials struct {
	credentials.TransportCredentials

	config *tls.Config
}

func newCredentials(config *tls.Config) proxyCredentials {
	return proxyCredentials{TransportCredentials: credentials.NewTLS(config), config: config}
}

func (c proxyCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn := tls.Server(raw, c.config)
	// gRPC has set a deadline on the connection.
	if err := conn.HandshakeContext(context.Background()); err != nil {
		return nil, nil, err
	}
	return conn, &connection{}, nil
}

func (c proxyCredentials) Clone() credentials.TransportCredentials { return newCredentials(c.config) }

// A connection is what the calls of one client share.
type connection struct {
	streams atomic.Int32
}

func (*connection) AuthType() string { return "tls" }
