package servingcert

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/expiry"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// A minter holds one replica's serving certificate.
type minter struct {
	log     *slog.Logger
	clock   clock.PassiveClock
	current live.Value[*serving]
}

// serving is a certificate with what it was minted from.
type serving struct {
	tls.Certificate

	authority *pki.Authority
	minted    time.Time
	lifetime  time.Duration
}

// refresh mints a certificate if one is due. While the stored CA is unusable, the last good one goes on signing.
func (m *minter) refresh(stored *live.Value[*pki.Authority], hosts []string, lifetime time.Duration) {
	now := m.clock.Now()
	current, _ := m.current.Get()
	authority, problem := usable(stored, now)
	if authority == nil && current != nil && pki.CheckDates(current.authority.Cert, now) == nil {
		authority = current.authority
	}
	if authority != nil && current.due(authority, hosts, lifetime, now) {
		if next, err := mint(authority, hosts, lifetime, now); err != nil {
			problem = err
		} else {
			m.current.Set(next)
			m.log.Info("minted a serving certificate", "ca", authority.Cert.Subject.String(), "expires", next.Leaf.NotAfter)
		}
	} else if current != nil && problem == nil {
		m.current.Set(current)
	}
	if problem != nil && m.current.FailAnew(problem) {
		m.log.Warn("cannot refresh the webhook CA; keeping the last good one, if any", "secret", names.WebhookCASecret, "error", problem)
	}
}

func usable(stored *live.Value[*pki.Authority], now time.Time) (*pki.Authority, error) {
	authority, ok := stored.Get()
	if !ok {
		return nil, stored.Err()
	}
	if err := pki.CheckDates(authority.Cert, now); err != nil {
		return nil, err
	}
	return authority, stored.Err()
}

func (s *serving) due(authority *pki.Authority, hosts []string, lifetime time.Duration, now time.Time) bool {
	return s == nil || s.lifetime != lifetime || !slices.Equal(s.Leaf.DNSNames, hosts) ||
		!bytes.Equal(s.authority.CertPEM(), authority.CertPEM()) ||
		now.Before(s.Leaf.NotBefore) || now.Sub(s.minted) >= lifetime/3*2
}

func mint(authority *pki.Authority, hosts []string, lifetime time.Duration, now time.Time) (*serving, error) {
	key, err := pki.NewKey()
	if err != nil {
		return nil, err
	}
	leaf, err := authority.Issue(pki.Leaf{DNSNames: hosts, PublicKey: key.Public(), NotBefore: now.Add(-pki.Backdate), NotAfter: now.Add(lifetime)})
	if err != nil {
		return nil, err
	}
	// Round drops the monotonic reading, which stands still while the machine is suspended.
	return &serving{Certificate: pki.KeyPair(key, leaf, authority.Certs()...), authority: authority, minted: now.Round(0), lifetime: lifetime}, nil
}

func (m *minter) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	current, ok := m.current.Get()
	if !ok {
		return nil, m.ready()
	}
	return &current.Certificate, nil
}

func (m *minter) ready() error {
	current, ok := m.current.Get()
	if !ok {
		return errors.Join(fmt.Errorf("no serving certificate yet: waiting for a CA in the Secret %s", names.WebhookCASecret), m.current.Err())
	}
	return pki.CheckDates(current.Leaf, m.clock.Now())
}

func (m *minter) reading(pick func(*serving) *x509.Certificate) expiry.Reading {
	return func() (*x509.Certificate, error) {
		if current, ok := m.current.Get(); ok {
			return pick(current), m.current.Err()
		}
		return nil, m.ready()
	}
}
