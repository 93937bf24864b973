package cakeeper

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/refill"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

const (
	caName = "linkerd webhook CA"
	// minLifetime leaves room for the steps of a rotation, as certificates count whole seconds.
	minLifetime = 30 * time.Second
)

// A store is the Secret.
type store interface {
	// read returns the data as it is now, and a write that fails if it has changed since.
	read(context.Context) (data map[string][]byte, write func(context.Context, map[string][]byte) error, err error)
}

// A keeper is one replica's part in keeping the CA. There is no leader: every write is conditional, and any replica can take any step.
type keeper struct {
	log     *slog.Logger
	clock   clock.PassiveClock
	store   store
	holders []holder

	// serving is the CA that this replica may serve.
	serving live.Value[*pki.Authority]
	// remembered is the last good content of the Secret.
	remembered map[string][]byte
	// since tells when each condition now being waited out was first seen.
	since map[string]time.Time
}

// A pass is one look at the cluster and what follows from it.
type pass struct {
	*keeper

	now time.Time
	// lifetime is that of a new CA. settle lets every API server learn of a bundle, and grace lets every replica learn of a switch.
	lifetime, settle, grace time.Duration

	trust   trust
	waiting map[string]time.Time
	// wake is when something falls due, or zero.
	wake time.Time
}

// step takes the next step, if one is due, and returns when to look again should nothing change meanwhile.
func (k *keeper) step(ctx context.Context, settings config.Webhook) (time.Time, error) {
	p := &pass{keeper: k, now: k.clock.Now().Round(0), lifetime: max(minLifetime, settings.CALifetime.Duration), waiting: map[string]time.Time{}}
	p.settle = min(p.lifetime/30, 5*time.Second)
	p.grace = max(3*p.settle, min(p.lifetime/6, settings.ServingLifetime.Duration))
	err := p.run(ctx)
	k.since = p.waiting
	return p.wake, err
}

func (p *pass) run(ctx context.Context) error {
	// The holders are read first. A replica that then stalls cannot publish an outdated bundle: its write would conflict.
	p.trust = readTrust(ctx, p.holders)
	data, write, err := p.store.read(ctx)
	if err != nil {
		return fmt.Errorf("reading the Secret: %w", err)
	}
	stored := decode(data, p.now)
	if stored.current != nil {
		p.remembered = data
		p.adopt(stored.current)
	}
	if p.trust.unknown() {
		return p.trust.err
	}
	if p.ambiguous(stored) && !p.lasted("ambiguous", refill.Delay+p.settle) {
		return p.trust.err
	}

	next, event, err := p.repair(stored)
	if err != nil {
		return err
	}
	bundle := pki.EncodeCerts(next.bundle()...)
	if sameData(data, next.encode(data)) && p.trust.is(bundle) {
		if next, event, err = p.rotate(next); err != nil {
			return err
		}
	}
	if encoded := next.encode(data); !sameData(data, encoded) {
		if err := write(ctx, encoded); err != nil {
			return fmt.Errorf("writing the Secret: %w", err)
		}
		p.log.Info(event, "ca", next.current.Cert.Subject.String(), "expires", next.current.Cert.NotAfter)
		p.wakeAt(p.now)
		return nil
	}
	return p.publish(ctx, bundle)
}

func sameData(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// served returns the CA that this replica serves, unless that has expired.
func (p *pass) served() *pki.Authority {
	if served, ok := p.serving.Get(); ok && pki.CheckDates(served.Cert, p.now) == nil {
		return served
	}
	return nil
}

// adopt serves current if the API server trusts it, or if this replica has nothing better.
func (p *pass) adopt(current *pki.Authority) {
	var safe bool
	switch served := p.served(); {
	case served != nil && bytes.Equal(served.CertPEM(), current.CertPEM()):
	case served == nil:
		// One holder that cannot be read or mended must not take the other's webhooks down for good.
		safe = p.trust.all(current) || (p.trust.any(current) || p.trust.unknown()) && p.lasted("partly trusted", p.settle)
	case current.Verify([]*x509.Certificate{served.Cert}, p.now) == nil && (p.trust.all(served) || current.Cert.Equal(served.Cert)):
		safe = true // the same CA, or cross-signed by it
	case p.trust.all(current):
		safe = !p.trust.any(served) || p.lasted("trusted "+current.Cert.SerialNumber.String(), p.settle)
	}
	if safe {
		p.serving.Set(current)
	}
}

// ambiguous reports that the Secret and the bundles disagree and this replica cannot tell which was tampered with.
// A replica that has been running can, and is given time to act first.
func (p *pass) ambiguous(stored state) bool {
	served := p.served()
	agrees := served != nil && stored.current != nil && served.Cert.Equal(stored.current.Cert)
	return !p.trust.empty() && !agrees && !p.trust.any(stored.current) && !p.trust.any(served)
}

// repair returns the nearest state that has a CA and cuts off no replica.
func (p *pass) repair(s state) (state, string, error) {
	event := "repaired the webhook CA's Secret"
	if s.current == nil {
		if remembered := decode(p.remembered, p.now); remembered.current != nil {
			s, event = remembered, "restored the webhook CA from memory"
		} else if s.next != nil {
			s.current, s.next = s.next, nil
		} else {
			root, err := pki.NewRoot(caName, p.now, p.lifetime)
			if err != nil {
				return s, "", err
			}
			s.current, event = root, "made a webhook CA"
		}
	}
	if served := p.served(); served != nil && (p.trust.any(served) || !p.trust.all(s.current)) {
		s = s.withRetiring(served.Cert, p.now, p.grace)
	}
	if len(s.retiring) > 0 && s.retireAt.IsZero() {
		s.retireAt = p.now.Add(p.grace)
	}
	return s, event, nil
}

// rotate takes the next step of publish, switch and retire, if it is due. Every holder has the bundle of s.
func (p *pass) rotate(s state) (state, string, error) {
	switch {
	case s.next != nil:
		if p.lasted("published "+s.next.Cert.SerialNumber.String(), p.settle) {
			old := s.current
			s.current, s.next = s.next, nil
			return s.withRetiring(old.Cert, p.now, p.grace), "switched to the new webhook CA", nil
		}
	case p.reached(p.renewalOf(s.current.Cert)):
		next, err := pki.NewRoot(caName, p.now, p.lifetime)
		if err != nil {
			return s, "", err
		}
		// A CA that may not sign another is replaced all the same: the switch waits for the bundle.
		if signed, err := s.current.CrossSign(next, p.now); err == nil {
			next = signed
		}
		s.next = next
		return s, "publishing a new webhook CA beside the present one", nil
	case len(s.retiring) > 0:
		// After an outage of the API server, the further wait lets every replica catch up.
		if p.reached(s.retireAt) && p.lasted("retiring", p.settle) {
			alone := *s.current
			alone.Chain = nil
			return state{current: &alone}, "retired the old webhook CA", nil
		}
	}
	return s, "", nil
}

// renewalOf is two thirds into the CA's life, or into the configured one if that has been shortened.
func (p *pass) renewalOf(cert *x509.Certificate) time.Time {
	made := cert.NotBefore.Add(pki.Backdate)
	return made.Add(min(cert.NotAfter.Sub(made), p.lifetime) / 3 * 2)
}

func (p *pass) publish(ctx context.Context, bundle []byte) error {
	failures := []error{p.trust.err}
	for _, held := range p.trust.held {
		if held.is(bundle) {
			continue
		}
		if err := held.write(ctx, bundle); err != nil {
			failures = append(failures, fmt.Errorf("writing the caBundle of %s: %w", held.name, err))
			continue
		}
		p.log.Info("set the caBundle", "object", held.name)
		p.wakeAt(p.now)
	}
	return errors.Join(failures...)
}

// lasted reports whether every pass has asked about condition for at least d. A restart only makes the wait longer.
func (p *pass) lasted(condition string, d time.Duration) bool {
	since, ok := p.since[condition]
	if !ok {
		since = p.now
	}
	p.waiting[condition] = since
	return p.reached(since.Add(d))
}

func (p *pass) reached(moment time.Time) bool {
	if p.now.Before(moment) {
		p.wakeAt(moment)
		return false
	}
	return true
}

func (p *pass) wakeAt(moment time.Time) {
	if p.wake.IsZero() || moment.Before(p.wake) {
		p.wake = moment
	}
}
