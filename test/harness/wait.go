package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	defaultTimeout = 2 * time.Minute
	attemptTimeout = 20 * time.Second
)

// errHopeless ends a poll early.
var errHopeless = errors.New("it will not recover")

// Eventually retries check until it returns nil. After two minutes it fails the test with the last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	EventuallyWithin(t, defaultTimeout, what, check)
}

// EventuallyWithin is [Eventually] with another limit.
func EventuallyWithin(t testing.TB, timeout time.Duration, what string, check func() error) {
	t.Helper()
	if err := poll(timeout, func(context.Context) error { return check() }); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

func poll(timeout time.Duration, check func(context.Context) error) error {
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 400*time.Millisecond) {
		// Each attempt has its own limit, so the last error is the real one and not "deadline exceeded".
		ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		err := check(ctx)
		cancel()
		if err == nil || errors.Is(err, errHopeless) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", timeout, err)
		}
		time.Sleep(pause)
	}
}

// AwaitCRDs waits until every CustomResourceDefinition is served. By itself, kubectl wait fails on one that has no status yet.
func (c *Cluster) AwaitCRDs(t testing.TB) {
	t.Helper()
	Eventually(t, "the CRDs to be established", func() error {
		return c.own.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all").Err()
	})
}

// AwaitAccess waits until kubectl auth can-i gives an answer, yes or no. A change of RBAC reaches the authorizer through a cache.
func (u *User) AwaitAccess(t testing.TB, answer string, question ...string) {
	t.Helper()
	Eventually(t, "the answer "+answer+" to can-i "+strings.Join(question, " "), func() error {
		if run := u.Kubectl(t, append([]string{"auth", "can-i"}, question...)...); !strings.HasPrefix(run.Stdout, answer) {
			return errors.New(run.String())
		}
		return nil
	})
}
