// Relay ends TLS in front of servers that speak plaintext. bin/bench puts it before upstream's controllers in place of their sidecar,
// so that they pay for TLS as this project's does. It only copies bytes, which is less than the sidecar does.
//
// Usage: relay CERT KEY [LISTEN TARGET]...
package main

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"os"
	"runtime/debug"
	"slices"
)

// gcPercent trades the relay's memory, which is not counted, for its CPU time, which is.
const gcPercent = 400

func main() {
	debug.SetGCPercent(gcPercent)
	log.Print(run(os.Args[1], os.Args[2], os.Args[3:]))
	os.Exit(1)
}

func run(cert, key string, pairs []string) error {
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return err
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
	failed := make(chan error)
	for addrs := range slices.Chunk(pairs, 2) {
		go func() { failed <- serve(addrs[0], addrs[1], config) }()
	}
	return <-failed
}

func serve(addr, target string, config *tls.Config) error {
	listener, err := tls.Listen("tcp", addr, config)
	if err != nil {
		return err
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go relay(client, target)
	}
}

func relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
