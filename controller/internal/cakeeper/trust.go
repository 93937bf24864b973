package cakeeper

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"slices"

	"example.com/linkerd/internal/pki"
)

// A holder is an object that tells the API server which CAs to trust.
type holder interface {
	// read returns no bundles for an object that does not exist: people delete webhook configurations in emergencies.
	read(context.Context) (held, error)
}

// held is one reading of a holder.
type held struct {
	name    string
	bundles [][]byte
	// write sets every bundle, and fails if the object has changed since the reading.
	write func(context.Context, []byte) error
}

func (h held) is(bundle []byte) bool {
	return !slices.ContainsFunc(h.bundles, func(other []byte) bool { return !bytes.Equal(other, bundle) })
}

// trust is what the API server trusts, as far as the holders could be read.
type trust struct {
	held []held
	// roots has an entry for each bundle, empty if that is missing or damaged.
	roots [][]*x509.Certificate
	err   error
}

func readTrust(ctx context.Context, holders []holder) trust {
	var t trust
	for _, holder := range holders {
		reading, err := holder.read(ctx)
		if err != nil {
			t.err = errors.Join(t.err, err)
			continue
		}
		t.held = append(t.held, reading)
		for _, bundle := range reading.bundles {
			certs, _ := pki.ParseCerts(bundle)
			t.roots = append(t.roots, certs)
		}
	}
	return t
}

// unknown reports that no holder could be read.
func (t trust) unknown() bool { return t.err != nil && len(t.roots) == 0 }

// empty reports that no CA is trusted, so no change can do harm.
func (t trust) empty() bool {
	return !slices.ContainsFunc(t.roots, func(certs []*x509.Certificate) bool { return len(certs) > 0 })
}

// is reports that every holder has exactly bundle.
func (t trust) is(bundle []byte) bool {
	return t.err == nil && !slices.ContainsFunc(t.held, func(h held) bool { return !h.is(bundle) })
}

func (t trust) any(ca *pki.Authority) bool {
	return ca != nil && slices.ContainsFunc(t.roots, func(certs []*x509.Certificate) bool { return pki.Contains(certs, ca.Cert) })
}

func (t trust) all(ca *pki.Authority) bool {
	return t.err == nil && !slices.ContainsFunc(t.roots, func(certs []*x509.Certificate) bool { return !pki.Contains(certs, ca.Cert) })
}
