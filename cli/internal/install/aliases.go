// Package install holds the old names that package check still uses. It goes away once check imports their new packages.
package install

import (
	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/setup"
)

// Each of these is a function of another package.
var (
	Newer                = stage.Newer
	CNICommand           = stage.CNICommand
	SetupFlags           = setup.Flags
	Surplus              = inventory.Surplus
	CNISettings          = render.CNISettings
	ExpectedCNI          = render.ExpectedCNI
	ExpectedControlPlane = render.ExpectedControlPlane
	ExpectedSetup        = render.ExpectedSetup
	Sample               = render.Sample
	WithheldBindings     = render.WithheldBindings
)
