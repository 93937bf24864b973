// Package charts embeds the Helm chart of each install stage.
package charts

import "embed"

// FS holds one directory for each chart.
//
//go:embed all:crds all:setup all:control-plane all:cni
var FS embed.FS
