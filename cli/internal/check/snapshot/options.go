package snapshot

import (
	"slices"
	"time"

	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/internal/names"
)

// AnyNamespaces is for the user to fill in.
const AnyNamespaces = "NAMESPACES"

// A Category is a group of checks that one command runs.
type Category string

// The categories, in the order in which they are reported.
const (
	Kubernetes   Category = "kubernetes-api"
	Pre          Category = "pre"
	Migration    Category = "migration"
	Setup        Category = "setup"
	CNI          Category = "cni"
	ControlPlane Category = "control-plane"
	DataPlane    Category = "data-plane"
)

// CRDs is the id of the one check that upstream's `check --crds` stands for.
const CRDs = "setup-crds"

// JudgesCertificates reports whether the chosen checks act on MinCertLifetime.
func (o Options) JudgesCertificates() bool {
	return o.Includes(Setup) || o.Includes(ControlPlane) || o.Includes(DataPlane)
}

// Installing reports whether the run is about an install to come.
func (s *Snapshot) Installing() bool { return slices.Contains(s.Categories, Pre) }

// Options say what to check, and how strictly.
type Options struct {
	// Categories are checked along with what they need. None means the whole install.
	Categories []Category
	// IDs are further single checks.
	IDs []string

	// Stage, if set, is the one that the Pre checks are about. Otherwise it is the first that is not installed.
	Stage names.Stage

	Namespace    string
	CNINamespace string
	// DataPlaneNamespace, if set, is the only namespace whose workloads are checked.
	DataPlaneNamespace string
	// ExpectedVersion, if set, is the release that the install should have, in place of the CLI's.
	ExpectedVersion string
	// MinCertLifetime fails a certificate authority that expires sooner.
	MinCertLifetime time.Duration
	FailOnWarning   bool

	// Wait is how long to retry failures that time may fix.
	Wait time.Duration
	// Waiting, if set, is told of a failure that is being retried.
	Waiting func(report.Result)
	Clock   clock.Clock
}

// Whole reports whether the run checks the whole install.
func (o Options) Whole() bool { return len(o.Categories) == 0 && len(o.IDs) == 0 }

// Includes reports whether the run checks a category.
func (o Options) Includes(category Category) bool {
	return o.Whole() || slices.Contains(o.Categories, category)
}
