package meshtls

import (
	"net"
	"sync"
)

// A sharedListener keeps one port open while one server hands over to the next. gRPC sends GOAWAY only when a server
// stops, and a server that stops closes its listener.
type sharedListener struct {
	listener net.Listener
	accepted chan accepted
	closed   chan struct{}
}

type accepted struct {
	conn net.Conn
	err  error
}

func share(listener net.Listener) *sharedListener {
	s := &sharedListener{listener: listener, accepted: make(chan accepted), closed: make(chan struct{})}
	go s.accept()
	return s
}

func (s *sharedListener) accept() {
	for {
		conn, err := s.listener.Accept()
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
	_ = s.listener.Close()
}

// view returns a listener whose Close leaves the port open.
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

func (v *listenerView) Addr() net.Addr { return v.shared.listener.Addr() }
