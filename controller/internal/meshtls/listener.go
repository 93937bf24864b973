package meshtls

import (
	"net"
	"sync"
)

// A sharedListener keeps the ports open while one server hands over to the next. gRPC sends GOAWAY only when a server
// stops, and a server that stops closes its listener.
type sharedListener struct {
	listeners []net.Listener
	accepted  chan accepted
	closed    chan struct{}
}

type accepted struct {
	conn net.Conn
	err  error
}

func share(listeners []net.Listener) *sharedListener {
	s := &sharedListener{listeners: listeners, accepted: make(chan accepted), closed: make(chan struct{})}
	for _, listener := range listeners {
		go s.accept(listener)
	}
	return s
}

func (s *sharedListener) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		select {
		case <-s.closed:
		default:
			select {
			case s.accepted <- accepted{conn, err}:
				continue
			case <-s.closed:
			}
		}
		if err == nil {
			_ = conn.Close()
		}
		return
	}
}

func (s *sharedListener) close() {
	close(s.closed)
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
}

// view returns a listener whose Close leaves the ports open.
func (s *sharedListener) view() net.Listener {
	closed := make(chan struct{})
	return &listenerView{shared: s, closed: closed, close: sync.OnceFunc(func() { close(closed) })}
}

type listenerView struct {
	shared *sharedListener
	closed <-chan struct{}
	close  func()
}

func (v *listenerView) Accept() (net.Conn, error) {
	select {
	case next := <-v.shared.accepted:
		return next.conn, next.err
	case <-v.closed:
		return nil, net.ErrClosed
	}
}

func (v *listenerView) Close() error {
	v.close()
	return nil
}

func (v *listenerView) Addr() net.Addr { return v.shared.listeners[0].Addr() }
