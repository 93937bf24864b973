package stage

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

// A Request holds what a command says to every stage.
type Request struct {
	Namespace string
	// State holds what earlier runs stored. Client is nil unless that is a live cluster.
	State  stored.Source
	Client *cluster.Client
	Now    time.Time

	// Upgrade makes it an error if the stage is not installed yet.
	Upgrade bool
	// Force goes ahead despite version skew, or proxies that would be cut off.
	Force bool
	// Explain says that the objects will be described and not applied, so a stage that Helm manages is no obstacle.
	Explain bool
	// Choices override the stored ones, after Reset has dropped those and Unset has dropped some.
	Choices values.Tree
	Reset   bool
	Unset   []string
	// Diff asks for what would change, in place of the objects.
	Diff bool
	// BothStages says that the control-plane stage is in the same output as the setup stage. Install sets it.
	BothStages bool
	// KeepNamespace keeps an uninstall from deleting a Namespace that it leaves empty.
	KeepNamespace bool

	// CA is a webhook CA that the user brings.
	CA *pki.Authority
}

// A Plan is a stage's manifests, with what the user should know about them.
type Plan struct {
	Objects objects.List
	Notes   []string
	// Warnings say what applying the objects does to a running mesh.
	Warnings []string
}

// Warnf adds a warning.
func (p *Plan) Warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, "Warning: "+fmt.Sprintf(format, args...))
}

// Notef adds a note.
func (p *Plan) Notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// MergeChoices merges the request's choices into a stage's stored ones. A reset keeps the structural ones, since dropping them
// would widen the scope or cut off running proxies.
func (r Request) MergeChoices(schema values.Schema, previous *config.Stored, structural []string, plan *Plan) (values.Tree, error) {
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
		var retained []string
		for _, path := range structural {
			if value, ok := values.Get(all, path); ok {
				values.Set(kept, path, value)
				retained = append(retained, path)
			}
		}
		if len(retained) > 0 {
			plan.Notef("--reset-values keeps %s, on which the running mesh depends.", strings.Join(retained, ", "))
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

// GuardStored refuses to take over a Helm release, or to downgrade.
func (r Request) GuardStored(stage names.Stage, previous config.Stored) error {
	switch {
	case previous.Helm && !r.Explain:
		return fmt.Errorf("a Helm release manages the %s stage of namespace %q; change it with 'helm upgrade'", stage, r.Namespace)
	case Newer(previous.Version, version.String()) && !r.Force:
		return fmt.Errorf("the %s stage of namespace %q is at version %s, newer than this CLI (%s); "+
			"use that version of the CLI, or downgrade with --force",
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
