package meshhttp

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"example.com/linkerd/internal/loopback"
)

// ServeLocal serves handler at the port of addr to this pod alone, and so to those who may port-forward to it.
// Whatever host addr names is ignored: no flag can open such a server to the cluster.
func (p *Peer) ServeLocal(ctx context.Context, addr string, handler http.Handler) error {
	parsed, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return fmt.Errorf("the address %q: %w", addr, err)
	}
	return p.Serve(ctx, loopback.Addr(parsed.Port), &http.Server{Handler: loopback.Guard(handler)})
}
