// Package install works out the manifests of each stage from the user's choices and from what earlier runs stored.
// It never writes to a cluster.
package install

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/charts"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/version"
)

// The directories of the embedded charts.
const (
	sharedChart       = "crds"
	setupChart        = "setup"
	controlPlaneChart = "control-plane"
)

// A release is a chart with all that goes into rendering it.
type release struct {
	chart, namespace string
	// stored gives the version to render as, and whether to render as Helm would. Empty means this CLI.
	stored config.Stored
	// choices are stored with the objects; derived values, such as keys, are not.
	choices, derived values.Tree
}

// resolved returns the chart's defaults with the release's values over them.
func (r release) resolved() (values.Tree, error) {
	text, err := charts.FS.ReadFile(path.Join(r.chart, "values.yaml"))
	if err != nil {
		return nil, err
	}
	var defaults values.Tree
	if err := yaml.Unmarshal(text, &defaults); err != nil {
		return nil, fmt.Errorf("the defaults of chart %s: %w", r.chart, err)
	}
	return values.Resolve(defaults, r.choices, r.derived), nil
}

func resolve[T any](r release) (*T, error) {
	tree, err := r.resolved()
	if err != nil {
		return nil, err
	}
	return values.FromTree[T](tree)
}

// render returns the objects in the order of their templates' names.
func (r release) render() (objects.List, error) {
	tree, err := r.resolved()
	if err != nil {
		return nil, err
	}
	service := "Helm"
	if !r.stored.Helm {
		service, tree["choices"] = "linkerd", values.Merge(r.choices)
	}
	loaded, err := r.load()
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(loaded, chartutil.Values{
		"Values":  chartutil.Values(tree),
		"Release": values.Tree{"Name": "linkerd", "Namespace": r.namespace, "Service": service},
	})
	if err != nil {
		// A chart's own refusal reads better without its position in a template.
		return nil, errors.New(regexp.MustCompile(`^execution error at \([^)]*\): `).ReplaceAllString(err.Error(), ""))
	}
	// JSON strings may hold these as they are, but YAML refuses or folds them.
	unprintable := regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)
	var list objects.List
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := unprintable.ReplaceAllStringFunc(files[name], func(char string) string { return fmt.Sprintf(`\u%04x`, []rune(char)[0]) })
		decoded, err := objects.Decode([]byte("---\n" + text))
		if err != nil {
			return nil, fmt.Errorf("rendering %s: %w", name, err)
		}
		list = append(list, decoded...)
	}
	return list, nil
}

func (r release) load() (*chart.Chart, error) {
	appVersion := r.stored.Version
	if appVersion == "" {
		appVersion = version.String()
	}
	loaded := &chart.Chart{Metadata: &chart.Metadata{Name: r.chart, Version: appVersion, AppVersion: appVersion}}
	err := fs.WalkDir(charts.FS, r.chart, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := charts.FS.ReadFile(name)
		file := &chart.File{Name: strings.TrimPrefix(name, r.chart+"/"), Data: data}
		if !strings.HasPrefix(file.Name, "templates/") {
			loaded.Files = append(loaded.Files, file)
		} else if path.Ext(name) != ".txt" {
			loaded.Templates = append(loaded.Templates, file)
		}
		return err
	})
	return loaded, err
}
