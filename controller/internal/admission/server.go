package admission

import (
	"crypto/tls"
	"net/http"
)

// NewServer returns a server for webhooks. It speaks only HTTP/1.1: under HTTP/2, large reviews that wait their turn
// would fill the window of their shared connection, and starve those that are being read.
func NewServer(handler http.Handler, tlsConfig *tls.Config) *http.Server {
	server := &http.Server{Handler: handler, TLSConfig: tlsConfig, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	return server
}
