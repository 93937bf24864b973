package destination

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

const (
	// maxStreams is far above what one replica of a very large cluster holds. It bounds what clients can cost.
	maxStreams = 250_000
	// modestStreams is more than nearly any proxy needs.
	modestStreams = 1000
)

// A quota shares a replica's streams among clients, whom it tells apart by address because they are anonymous.
// The second half of the streams is kept for modest clients, so that a few greedy ones cannot shut out the rest.
type quota struct {
	limit, modest int

	mu    sync.Mutex
	total int
	held  map[netip.Addr]int
}

func clientAddr(ctx context.Context) netip.Addr {
	if client, ok := peer.FromContext(ctx); ok {
		if addr, ok := client.Addr.(*net.TCPAddr); ok {
			return addr.AddrPort().Addr()
		}
	}
	return netip.Addr{}
}

func (q *quota) take(client netip.Addr) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.total >= q.limit:
		return status.Errorf(codes.ResourceExhausted, "this replica already serves %d streams; add replicas of linkerd-destination", q.limit)
	case q.total >= q.limit/2 && q.held[client] >= q.modest:
		return status.Errorf(codes.ResourceExhausted,
			"this replica is over half full, and %s already has %d streams; add replicas of linkerd-destination", client, q.held[client])
	}
	q.total++
	q.held[client]++
	return nil
}

func (q *quota) release(client netip.Addr) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	if q.held[client]--; q.held[client] == 0 {
		delete(q.held, client)
	}
}
