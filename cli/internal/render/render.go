// Package render turns an embedded chart and its values into objects. It also renders a stage again from its stored record.
package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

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
	SharedChart       = "crds"
	SetupChart        = "setup"
	controlPlaneChart = "control-plane"
	cniChart          = "cni"
)

// A Release is a chart with all that goes into rendering it.
type Release struct {
	Chart, Namespace string
	// Stored gives the version to render as, and whether to render as Helm would. Empty means this CLI.
	Stored config.Stored
	// Choices are stored with the objects. Derived values, such as keys, are not.
	Choices, Derived values.Tree
}

// Values returns the chart's defaults with the release's values over them.
func (r Release) Values() (values.Tree, error) {
	text, err := charts.FS.ReadFile(path.Join(r.Chart, "values.yaml"))
	if err != nil {
		return nil, err
	}
	var defaults values.Tree
	if err := yaml.Unmarshal(text, &defaults); err != nil {
		return nil, fmt.Errorf("the defaults of chart %s: %w", r.Chart, err)
	}
	return values.Resolve(defaults, r.Choices, r.Derived), nil
}

// Resolve returns a release's values as the chart's Go type.
func Resolve[T any](r Release) (*T, error) {
	tree, err := r.Values()
	if err != nil {
		return nil, err
	}
	return values.FromTree[T](tree)
}

// Render returns the objects in the order of their templates' names.
func (r Release) Render() (objects.List, error) {
	tree, err := r.Values()
	if err != nil {
		return nil, err
	}
	service := "Helm"
	if !r.Stored.Helm {
		service, tree["choices"] = "linkerd", values.Merge(r.Choices)
	}
	loaded, err := r.load()
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(loaded, chartutil.Values{
		"Values": chartutil.Values(tree),
		// A Helm release is only ever rendered from its record, which holds no keys.
		"Release": values.Tree{"Name": "linkerd", "Namespace": r.Namespace, "Service": service, "FromRecord": r.Stored.Helm},
	})
	if err != nil {
		// A chart's own refusal reads better without its position in a template.
		return nil, errors.New(regexp.MustCompile(`^execution error at \([^)]*\): `).ReplaceAllString(err.Error(), ""))
	}
	var list objects.List
	for _, name := range slices.Sorted(maps.Keys(files)) {
		decoded, err := objects.Decode([]byte("---\n" + escapeUnprintable(files[name])))
		if err != nil {
			return nil, fmt.Errorf("rendering %s: %w", name, err)
		}
		list = append(list, decoded...)
	}
	return list, nil
}

// escapeUnprintable escapes the characters that a JSON string may hold as they are, but that YAML refuses or folds.
func escapeUnprintable(text string) string {
	var escaped strings.Builder
	for {
		at := strings.IndexFunc(text, func(c rune) bool { return 0x7f <= c && c <= 0x9f || c == 0xfeff || c == 0xfffe || c == 0xffff })
		if at < 0 {
			return escaped.String() + text
		}
		char, size := utf8.DecodeRuneInString(text[at:])
		fmt.Fprintf(&escaped, `%s\u%04x`, text[:at], char)
		text = text[at+size:]
	}
}

func (r Release) load() (*chart.Chart, error) {
	appVersion := r.Stored.Version
	if appVersion == "" {
		appVersion = version.String()
	}
	loaded := &chart.Chart{Metadata: &chart.Metadata{Name: r.Chart, Version: appVersion, AppVersion: appVersion}}
	err := fs.WalkDir(charts.FS, r.Chart, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := charts.FS.ReadFile(name)
		file := &chart.File{Name: strings.TrimPrefix(name, r.Chart+"/"), Data: data}
		if !strings.HasPrefix(file.Name, "templates/") {
			loaded.Files = append(loaded.Files, file)
		} else if path.Ext(name) != ".txt" {
			loaded.Templates = append(loaded.Templates, file)
		}
		return err
	})
	return loaded, err
}
