package meshtls

import (
	"context"
	"net"
	"sync"

	"example.com/linkerd/controller/internal/app"
)

// An asideListener ends every connection while its replica stands aside. Failing readiness would not be enough:
// a proxy keeps its open streams, and balances new ones over every replica that it is still connected to.
type asideListener struct {
	net.Listener

	app  *app.App
	mu   sync.Mutex
	open map[*trackedConn]struct{}
}

func closingWhenAside(ctx context.Context, a *app.App, listener net.Listener) net.Listener {
	l := &asideListener{Listener: listener, app: a, open: map[*trackedConn]struct{}{}}
	go func() {
		for {
			changed := a.Aside.Changed()
			if a.StandsAside() {
				l.closeAll()
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	return l
}

func (l *asideListener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn := &trackedConn{Conn: raw, listener: l}
		l.mu.Lock()
		l.open[conn] = struct{}{}
		l.mu.Unlock()
		if !l.app.StandsAside() {
			return conn, nil
		}
		_ = conn.Close()
	}
}

func (l *asideListener) closeAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.open {
		_ = conn.Conn.Close()
	}
	clear(l.open)
}

type trackedConn struct {
	net.Conn

	listener *asideListener
}

func (c *trackedConn) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.open, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
