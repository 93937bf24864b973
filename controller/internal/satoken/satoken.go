// Package satoken tells which ServiceAccount a token belongs to: by TokenReview where that is granted, and otherwise
// by the API server's published keys.
package satoken

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/kube"
)

// ErrInvalid wraps the reason that a token proves nothing. Any other error means that it could not be checked.
var ErrInvalid = errors.New("the token is not valid")

const (
	// grantRecheck is how soon a newly granted TokenReview comes into use.
	grantRecheck = 10 * time.Second
	// maxInFlight keeps a burst of pods within the API server's queues, whose overflow costs each caller a second.
	maxInFlight = 32
)

// An Account is a ServiceAccount.
type Account struct{ Namespace, Name string }

func (a Account) String() string { return a.Namespace + "/" + a.Name }

// A Verifier checks tokens made for one audience.
type Verifier struct {
	client   *kube.Client
	log      *slog.Logger
	clock    clock.PassiveClock
	audience string
	keys     *keySet
	inFlight chan struct{}

	mu        sync.Mutex
	mayReview bool
	asked     time.Time
}

// New returns a Verifier for audience.
func New(client *kube.Client, log *slog.Logger, clock clock.PassiveClock, audience string) *Verifier {
	return &Verifier{
		client: client, log: log, clock: clock, audience: audience,
		keys:     &keySet{client: client.Core, clock: clock},
		inFlight: make(chan struct{}, maxInFlight),
	}
}

// Verify returns nil if token is a current one of account.
func (v *Verifier) Verify(ctx context.Context, token string, account Account) error {
	select {
	case v.inFlight <- struct{}{}:
		defer func() { <-v.inFlight }()
	case <-ctx.Done():
		return ctx.Err()
	}
	mayReview, err := v.reviewGranted(ctx)
	if err != nil {
		return err
	}
	if mayReview {
		if err := v.review(ctx, token, account); !apierrors.IsForbidden(err) {
			return err
		}
		v.mu.Lock()
		v.setGrant(false)
		v.mu.Unlock()
	}
	return v.verifySignature(ctx, token, account)
}

// reviewGranted asks rather than tries, so that a locked-down cluster's audit log shows no refusals.
func (v *Verifier) reviewGranted(ctx context.Context) (bool, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.mayReview || !v.asked.IsZero() && v.clock.Since(v.asked) < grantRecheck {
		return v.mayReview, nil
	}
	access := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Group: authenticationv1.GroupName, Resource: "tokenreviews"},
	}}
	if err := v.client.Authorization.Post().Resource("selfsubjectaccessreviews").Body(access).Do(ctx).Into(access); err != nil {
		return false, fmt.Errorf("asking whether TokenReview is granted: %w", err)
	}
	v.setGrant(access.Status.Allowed)
	return v.mayReview, nil
}

func (v *Verifier) setGrant(granted bool) {
	switch {
	case !v.asked.IsZero() && granted == v.mayReview:
	case granted:
		v.log.Info("verifying tokens by TokenReview")
	default:
		v.log.Info("TokenReview is not granted; verifying tokens against the API server's published keys")
	}
	v.mayReview, v.asked = granted, v.clock.Now()
}

func (v *Verifier) review(ctx context.Context, token string, account Account) error {
	request := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{v.audience}}}
	answer := &authenticationv1.TokenReview{}
	if err := v.client.Authentication.Post().Resource("tokenreviews").UseProtobufAsDefault().Body(request).Do(ctx).Into(answer); err != nil {
		return fmt.Errorf("reviewing the token: %w", err)
	}
	switch status := answer.Status; {
	case !status.Authenticated:
		return invalid("the API server says: %s", strings.ReplaceAll(status.Error, token, "TOKEN"))
	case !slices.Contains(status.Audiences, v.audience): // an authenticator that knows nothing of audiences answers so
		return invalid("it is not for the audience %s", v.audience)
	}
	return checkSubject(answer.Status.User.Username, account)
}

func checkSubject(subject string, account Account) error {
	if subject != "system:serviceaccount:"+account.Namespace+":"+account.Name {
		return invalid("it belongs to %q, not to the ServiceAccount %s", subject, account)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
