// Package meshhttp carries HTTP between the control plane's own components, each of which proves its mesh identity.
// That works in every scope, and adds no secret to an install.
package meshhttp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/meshtls"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	connectTimeout = 5 * time.Second
	idleTimeout    = time.Minute
)

// A Peer is a component with its mesh certificate.
type Peer struct {
	*app.App

	Mesh    *live.Value[*config.Mesh]
	cert    *meshtls.Certificate
	anchors *live.Value[string]
}

// Command returns the subcommand of a component that runs under the ServiceAccount of another, or its own.
// start is called once the settings are known, which may be before there is a certificate.
func Command(component app.Component, account string, start func(context.Context, *Peer) error) *cobra.Command {
	var flags meshtls.Flags
	component.Start = func(ctx context.Context, a *app.App) error {
		p := &Peer{App: a, Mesh: a.WatchMesh(ctx), anchors: a.WatchTrustAnchors(ctx)}
		var err error
		if p.cert, err = meshtls.Obtain(ctx, a, account, flags, p.Mesh); err != nil {
			return err
		}
		return start(ctx, p)
	}
	cmd := component.Command()
	flags.Register(cmd.Flags())
	return cmd
}

// Settings returns the install's present settings.
func (p *Peer) Settings() *config.Mesh {
	settings, _ := p.Mesh.Get()
	return settings
}

// Certified returns nil while the component has a current certificate.
func (p *Peer) Certified() error {
	_, err := p.certificate()
	return err
}

func (p *Peer) certificate() (*tls.Certificate, error) {
	cert, ok := p.cert.Get()
	if !ok || p.Clock.Now().After(cert.Leaf.NotAfter) {
		return nil, errors.Join(errors.New("waiting for a certificate from linkerd-identity"), p.cert.Err())
	}
	return cert, nil
}

func (p *Peer) identity(component string) string {
	return names.MeshIdentity(names.Workload(component), p.Namespace, p.Namespace, p.Settings().IdentityTrustDomain)
}

// config is made for each connection, since the certificate and the roots change.
func (p *Peer) config() (*tls.Config, error) {
	cert, err := p.certificate()
	if err != nil {
		return nil, err
	}
	anchors, _ := p.anchors.Get()
	roots, err := pki.ParseCerts([]byte(anchors))
	if err != nil {
		return nil, fmt.Errorf("reading the trust anchors: %w", err)
	}
	pool := pki.Pool(roots...)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*cert}, Time: p.Clock.Now,
		RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert, SessionTicketsDisabled: true,
	}, nil
}

// ServeTo serves handler on the component's address, to the named components and nobody else.
func (p *Peer) ServeTo(ctx context.Context, handler http.Handler, clients ...string) error {
	return p.ServeToGuests(ctx, handler, func() []string { return nil }, clients...)
}

// ServeToGuests is ServeTo that also admits the mesh identities that guests returns at the time.
func (p *Peer) ServeToGuests(ctx context.Context, handler http.Handler, guests func() []string, clients ...string) error {
	isClient := func(leaf *x509.Certificate) bool {
		return slices.ContainsFunc(clients, func(client string) bool { return slices.Contains(leaf.DNSNames, p.identity(client)) }) ||
			slices.ContainsFunc(guests(), func(identity string) bool { return slices.Contains(leaf.DNSNames, identity) })
	}
	// A guest who is dropped may still hold a connection.
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isClient(r.TLS.PeerCertificates[0]) {
			http.Error(w, "this identity is no longer admitted", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
	return p.Serve(ctx, p.Addr, &http.Server{Handler: guarded, TLSConfig: &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			settings, err := p.config()
			if err != nil {
				return nil, err
			}
			settings.VerifyConnection = func(state tls.ConnectionState) error {
				if leaf := state.PeerCertificates[0]; !isClient(leaf) {
					return fmt.Errorf("the identity %q is not one of %q", leaf.DNSNames, clients)
				}
				return nil
			}
			return settings, nil
		},
	}})
}

// Dial returns the URL of another component's Service, and the transport that reaches it.
func (p *Peer) Dial(component string, port int) (string, http.RoundTripper) {
	host := names.Workload(component) + "." + p.Namespace + ".svc." + p.Settings().ClusterDomain + "."
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port)), &http.Transport{
		MaxIdleConnsPerHost: 16, IdleConnTimeout: idleTimeout,
		DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			settings, err := p.config()
			if err != nil {
				return nil, err
			}
			settings.ServerName = p.identity(component)
			return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: settings}).DialContext(ctx, network, addr)
		},
	}
}
