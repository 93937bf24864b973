// Package tlsprobe finds out what a TLS server of the tests accepts, and holds docs/security.md to it.
package tlsprobe

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/linkerd/test/harness"
)

// Compare fails the test unless the server at addr accepts exactly what the manual's row for it lists.
func Compare(t *testing.T, row, addr, serverName string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs/security.md"))
	if err != nil {
		t.Fatal(err)
	}
	p := prober{t, addr, serverName}
	var versions, suites, groups []string
	for version := uint16(tls.VersionTLS10); version <= tls.VersionTLS13; version++ {
		before := len(suites)
		for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
			if slices.Contains(suite.SupportedVersions, version) && p.accepts(&tls.Config{MinVersion: version, MaxVersion: version}, suite.ID) {
				suites = append(suites, "`"+suite.Name+"`")
			}
		}
		if len(suites) > before {
			versions = append(versions, tls.VersionName(version))
		}
	}
	for _, group := range []tls.CurveID{
		tls.X25519MLKEM768, tls.SecP256r1MLKEM768, tls.SecP384r1MLKEM1024, tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521,
	} {
		if p.accepts(&tls.Config{MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{group}}, tls.TLS_AES_128_GCM_SHA256) {
			groups = append(groups, "`"+group.String()+"`")
		}
	}
	slices.Sort(suites)
	found := "| " + strings.Join([]string{row, strings.Join(versions, ", "), strings.Join(suites, ", "), strings.Join(groups, ", ")}, " | ") + " |\n"
	if !strings.Contains(string(page), found) {
		t.Errorf("docs/security.md lacks the row of %s:\n%s", serverName, found)
	}
}

type prober struct {
	t                *testing.T
	addr, serverName string
}

// accepts reports whether the server answers with a ServerHello, when it is offered only one suite.
func (p prober) accepts(config *tls.Config, suite uint16) bool {
	p.t.Helper()
	conn, err := new(net.Dialer).DialContext(p.t.Context(), "tcp", p.addr)
	if err != nil {
		p.t.Fatal(err)
	}
	defer conn.Close()
	config.ServerName, config.NextProtos = p.serverName, []string{"h2", "http/1.1"}
	answer := make([]byte, 1)
	if err = conn.SetDeadline(time.Now().Add(time.Minute)); err == nil {
		_, err = conn.Write(clientHello(p.t, config, suite))
	}
	if tcp, _ := conn.(*net.TCPConn); err == nil {
		// The proxy takes an old hello for another protocol, and would wait ten seconds for the rest. A server may have hung up already.
		_ = tcp.CloseWrite()
		_, err = io.ReadFull(conn, answer)
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		p.t.Fatal(err)
	}
	const handshakeRecord = 22
	return answer[0] == handshakeRecord
}

// clientHello returns Go's first record with every suite in it replaced, since a Config cannot choose among those of TLS 1.3.
func clientHello(t *testing.T, config *tls.Config, suite uint16) []byte {
	t.Helper()
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, config).HandshakeContext(t.Context()) }()
	record := make([]byte, 1<<14)
	size, err := server.Read(record)
	if err != nil {
		t.Fatal(err)
	}
	// The session id follows the record's header, the message's header, the version and the random bytes.
	const sessionID = 5 + 4 + 2 + 32
	list := record[sessionID+1+int(record[sessionID]):]
	for pair := range slices.Chunk(list[2:2+binary.BigEndian.Uint16(list)], 2) {
		binary.BigEndian.PutUint16(pair, suite)
	}
	return record[:size]
}
