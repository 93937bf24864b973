package install

import (
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
)

// A Request asks for one stage of one control plane.
type Request struct {
	Namespace string
	// State holds what earlier runs stored. Client is nil unless that is a live cluster.
	State  stored.Source
	Client *cluster.Client
	Now    time.Time

	// Upgrade insists on an earlier run, where an install makes do without one.
	Upgrade bool
	// Force goes ahead despite version skew, or proxies that would be cut off.
	Force bool
	// Explain says that the objects will be described and not applied, so a stage that Helm manages is no obstacle.
	Explain bool
	// Choices go over the stored ones, after Reset has dropped those and Unset has dropped some.
	Choices values.Tree
	Reset   bool
	Unset   []string

	// CA is a webhook CA that the user brings.
	CA *pki.Authority
}

// A Plan is a stage's manifests, with what the user should know about them.
type Plan struct {
	Objects objects.List
	Notes   []string
	// Warnings are about what applying the objects does to a running mesh.
	Warnings []string
}

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Command returns a command line of this CLI for a control plane's namespace.
func Command(words, namespace string) string {
	if namespace == names.DefaultNamespace {
		return "linkerd " + words
	}
	return "linkerd " + words + " -l " + namespace
}

func (r Request) apply(words string) string {
	return Command(words, r.Namespace) + " | kubectl apply -f -"
}

// choices lays the request over a stage's stored choices. The structural ones outlive a reset, since dropping them
// would widen the scope or cut off running proxies.
func (r Request) choices(schema values.Schema, previous *config.Stored, structural []string, plan *Plan) (values.Tree, error) {
	kept := values.Tree{}
	if previous != nil {
		var err error
		if kept, err = values.ToTree(previous.Choices); err != nil {
			return nil, fmt.Errorf("the stored choices are not a mapping: %w", err)
		}
	}
	if r.Reset {
		all := kept
		kept = values.Tree{}
		var survivors []string
		for _, path := range structural {
			if value, ok := values.Get(all, path); ok {
				values.Set(kept, path, value)
				survivors = append(survivors, path)
			}
		}
		if len(survivors) > 0 {
			plan.notef("--reset-values keeps %s, on which the running mesh depends.", strings.Join(survivors, ", "))
		}
	}
	for _, path := range r.Unset {
		if !values.Unset(kept, path) {
			if err := values.CheckPath(path, values.SchemaOf[values.Setup](), values.SchemaOf[values.ControlPlane](), schema); err != nil {
				return nil, fmt.Errorf("--unset %w", err)
			}
		}
	}
	merged, err := schema.Check(values.Merge(kept, r.Choices))
	if err != nil {
		return nil, fmt.Errorf("the stored choices are not valid; drop them with --unset KEY or --reset-values:\n%w", err)
	}
	return merged, nil
}

// guardStored refuses to take over a Helm release, or to downgrade.
func (r Request) guardStored(stage names.Stage, previous config.Stored) error {
	switch {
	case previous.Helm && !r.Explain:
		return fmt.Errorf("a Helm release manages the %s stage of namespace %q; change it with 'helm upgrade'", stage, r.Namespace)
	case Newer(previous.Version, version.String()) && !r.Force:
		return fmt.Errorf("the %s stage of namespace %q is at version %s, newer than this CLI (%s); use that version of the CLI, or downgrade with --force",
			stage, r.Namespace, previous.Version, version.String())
	}
	return nil
}

// Newer reports whether a is a later version than b. Versions that cannot be read are never newer.
func Newer(a, b string) bool {
	left, errLeft := semver.NewVersion(a)
	right, errRight := semver.NewVersion(b)
	return errLeft == nil && errRight == nil && left.GreaterThan(right)
}

func keyPair(authority *pki.Authority) values.KeyPair {
	if authority == nil {
		return values.KeyPair{}
	}
	return values.KeyPair{Crt: string(authority.CertPEM()), Key: string(authority.KeyPEM())}
}

// failedRead reports a record that may well be sound, a forbidden or newer one included.
// A guard that took it for absent would let anything through.
func failedRead(err error) bool { return err != nil && !stored.Absent(err) }
