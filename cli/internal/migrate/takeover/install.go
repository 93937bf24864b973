// Package takeover moves a running upstream Linkerd to this control plane. It reads the cluster, and prints a report or a step's commands.
//
// Upstream's Deployments hold the names that ours need, so ours first run under other names, as the bridge. Upstream's stay
// untouched and running until the last step. Switching, and going back, therefore only change the selectors of a few Services.
package takeover

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/migrate"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// DefaultDNSWait covers the 30 seconds for which cluster DNS usually lets an answer be kept, and as long again for a cache on the node.
const DefaultDNSWait = time.Minute

// Options are what the user says about a move.
type Options struct {
	Namespace string
	Client    *cluster.Client
	Now       time.Time

	// Setup and ControlPlane are values that override upstream's.
	Setup, ControlPlane values.Tree
	// Accept names risks that no longer stop the move.
	Accept []string
	// DNSWait is nil to keep the recorded one, or else the default.
	DNSWait *time.Duration
}

// An Install is an upstream Linkerd, at any point of its move.
type Install struct {
	Options

	config *corev1.ConfigMap
	state  move.State
	// theirs is upstream's values, and converted is ours. Both are nil once the last step has begun.
	theirs    values.Tree
	converted *migrate.Conversion
	// beforeFinish says that the report is made for the last step.
	beforeFinish bool
}

// Find reads the install in a namespace.
func Find(ctx context.Context, options Options) (*Install, error) {
	in := &Install{Options: options}
	var err error
	in.config, err = stored.ConfigMap(ctx, in.Client, in.Namespace, names.ChoicesConfigMap)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("namespace %q holds no upstream Linkerd, as it has no ConfigMap %s; name upstream's namespace with -l",
			in.Namespace, names.ChoicesConfigMap)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w\nA move from upstream needs a cluster admin", err)
	case err != nil:
		return nil, err
	}
	if in.state, err = move.Parse(in.config); err != nil {
		return nil, err
	}
	if in.state.Phase == "" {
		if !in.state.Upstream {
			return nil, fmt.Errorf("namespace %q holds this control plane and not upstream's, so there is nothing to move", in.Namespace)
		}
		in.state.Values, in.state.DNSWait.Duration = in.valuesHash(), DefaultDNSWait
	}
	if in.DNSWait != nil {
		in.state.DNSWait.Duration = *in.DNSWait
	}
	return in, nil
}

func (in *Install) valuesHash() string { return shortHash(in.config.Data[move.ValuesKey]) }

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// committed reports whether the last step has begun.
func (in *Install) committed() bool {
	return in.state.Phase == move.Finishing || in.state.Phase == move.Finished
}

func (in *Install) convert() (err error) {
	if in.theirs, err = migrate.ReadFiles([]string{"-"}, strings.NewReader(in.config.Data[move.ValuesKey])); err == nil {
		// The ConfigMap holds every value that its release has. So one that is missing is from a later release, and has the behaviour of 2.14.
		in.converted, err = migrate.Convert(in.theirs, migrate.Source{Stable: true})
	}
	if err != nil {
		return fmt.Errorf("upstream's settings in ConfigMap %s/%s cannot be read: %w", in.Namespace, in.config.Name, err)
	}
	return nil
}

// setting returns one of upstream's values as text.
func (in *Install) setting(path string) string {
	if value, _ := values.Get(in.theirs, path); value != nil {
		return fmt.Sprint(values.Plain(value))
	}
	return ""
}

// trust is the mesh's CAs, which a move never changes.
type trust struct {
	rootsPEM string
	roots    []*x509.Certificate
	issuer   *pki.Authority
}

// readTrust refuses an issuer that cannot sign, which a first install would replace together with its anchor.
func (in *Install) readTrust(ctx context.Context) (t trust, err error) {
	configMap, rootsErr := stored.ConfigMap(ctx, in.Client, in.Namespace, names.TrustRootsConfigMap)
	secret, issuerErr := stored.Secret(ctx, in.Client, in.Namespace, names.IssuerSecret)
	if err := errors.Join(rootsErr, issuerErr); err != nil {
		return t, fmt.Errorf("the move keeps upstream's trust anchor and issuer, and cannot go on without them: %w", err)
	}
	t.rootsPEM = configMap.Data[names.TrustRootsKey]
	if t.roots, err = pki.ParseCerts([]byte(t.rootsPEM)); err != nil {
		return t, fmt.Errorf("ConfigMap %s/%s: %w; repair it with upstream's tools first", in.Namespace, configMap.Name, err)
	}
	if t.issuer, err = pki.ParseAuthority(pki.SecretPair(secret.Data)); err == nil {
		err = t.issuer.Verify(t.roots, in.Now)
	}
	if err != nil {
		return t, fmt.Errorf("the issuer in Secret %s/%s cannot sign for the trust anchors: %w; replace it with upstream's tools first",
			in.Namespace, secret.Name, err)
	}
	return t, nil
}
