package app

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// maxConnections is above what three API servers can have in flight at their default limits.
const maxConnections = 2048

// connections bounds what clients can make a server hold. Past the limit it closes the connection that has been longest
// in one state, idle or slow. Refusing the newest instead would let a few silent clients shut out the API server.
type connections struct {
	limit int

	mu sync.Mutex
	// byAge holds each net.Conn, the stalest first.
	byAge  list.List
	places map[net.Conn]*list.Element
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, places: map[net.Conn]*list.Element{}}
}

// track is an http.Server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	place, known := c.places[conn]
	switch {
	case state == http.StateNew:
		if len(c.places) == c.limit {
			c.evict()
		}
		c.places[conn] = c.byAge.PushBack(conn)
	case !known:
	case state == http.StateClosed || state == http.StateHijacked:
		c.byAge.Remove(place)
		delete(c.places, conn)
	default:
		c.byAge.MoveToBack(place)
	}
}

func (c *connections) evict() {
	stalest, _ := c.byAge.Remove(c.byAge.Front()).(net.Conn)
	delete(c.places, stalest)
	// TLS would first wait to say goodbye to a client that may not be reading.
	if secured, ok := stalest.(*tls.Conn); ok {
		stalest = secured.NetConn()
	}
	_ = stalest.Close()
}
