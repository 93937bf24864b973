package app

import (
	"crypto/tls"
	"net"
	"net/http"
	"testing"
)

type closable struct {
	net.Conn

	closed bool
}

func (c *closable) Close() error {
	c.closed = true
	return nil
}

func TestTheStalestConnectionMakesRoom(t *testing.T) {
	busy, silent, brief, late, later := &closable{}, &closable{}, &closable{}, &closable{}, &closable{}
	secured := tls.Server(silent, nil)
	open := newConnections(3)
	open.track(busy, http.StateNew)
	open.track(secured, http.StateNew)
	open.track(brief, http.StateNew)
	open.track(brief, http.StateClosed)
	open.track(late, http.StateNew)
	if busy.closed || silent.closed {
		t.Fatal("a connection was closed while there was room")
	}

	open.track(busy, http.StateActive)
	open.track(later, http.StateNew)
	if !silent.closed || busy.closed || late.closed || later.closed {
		t.Fatalf("closed: silent %t, busy %t, late %t, later %t; want only the silent one", silent.closed, busy.closed, late.closed, later.closed)
	}

	// The server learns late that the connection has gone, which must not free a second place.
	open.track(secured, http.StateActive)
	open.track(secured, http.StateClosed)
	if open.track(&closable{}, http.StateNew); !late.closed {
		t.Error("the limit was passed")
	}
}
