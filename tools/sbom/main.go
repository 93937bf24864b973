// Command sbom writes FILE.cdx.json, a CycloneDX bill of materials, beside each file of a release. bin/release runs it.
package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/tools/ociimage"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: sbom VERSION FILE...")
		os.Exit(2)
	}
	for _, file := range os.Args[2:] {
		if err := write(file, os.Args[1]); err != nil {
			fmt.Fprintf(os.Stderr, "sbom: %s: %v\n", file, err)
			os.Exit(1)
		}
	}
}

// An inventory holds components by their references, and what each contains.
type inventory struct {
	components map[string]cdx.Component
	contents   map[string][]string
}

// write describes what is in the file itself, so the bill cannot differ from what was built. It has no date or serial number,
// which would keep a release from being reproduced.
func write(file, version string) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	root := cdx.Component{BOMRef: filepath.Base(file), Type: cdx.ComponentTypeFile, Name: filepath.Base(file), Version: version, Hashes: hashes(content)}
	found := inventory{map[string]cdx.Component{}, map[string][]string{root.BOMRef: {}}}
	err = walk(root.Name, content, func(name string, content []byte) error {
		if info, err := buildinfo.Read(bytes.NewReader(content)); err == nil {
			found.addProgram(root, name, content, info)
		} else if path.Base(name) == "values.yaml" {
			return found.addChart(root, path.Dir(name), content)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(found.components) == 0 {
		return fmt.Errorf("%s holds neither a Go program nor a chart", root.Name)
	}
	bom := cdx.NewBOM()
	bom.Metadata, bom.Components, bom.Dependencies = &cdx.Metadata{Component: &root}, &[]cdx.Component{}, &[]cdx.Dependency{}
	for _, ref := range slices.Sorted(maps.Keys(found.components)) {
		*bom.Components = append(*bom.Components, found.components[ref])
	}
	for _, ref := range slices.Sorted(maps.Keys(found.contents)) {
		contents := slices.Compact(slices.Sorted(slices.Values(found.contents[ref])))
		*bom.Dependencies = append(*bom.Dependencies, cdx.Dependency{Ref: ref, Dependencies: &contents})
	}
	var text bytes.Buffer
	// More scanners read this version than the newest.
	if err := cdx.NewBOMEncoder(&text, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_5); err != nil {
		return err
	}
	return os.WriteFile(file+".cdx.json", text.Bytes(), 0o644)
}

func hashes(content []byte) *[]cdx.Hash {
	return &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: fmt.Sprintf("%x", sha256.Sum256(content))}}
}

func (i inventory) add(parent, child cdx.Component) {
	i.components[child.BOMRef] = child
	i.contents[parent.BOMRef] = append(i.contents[parent.BOMRef], child.BOMRef)
}

func (i inventory) addProgram(root cdx.Component, name string, content []byte, info *buildinfo.BuildInfo) {
	program := cdx.Component{
		BOMRef: path.Base(name), Type: cdx.ComponentTypeApplication, Name: path.Base(name), Version: root.Version, Hashes: hashes(content),
	}
	// An image has a program of the same name for each architecture.
	for _, setting := range info.Settings {
		if setting.Key == "GOOS" || setting.Key == "GOARCH" {
			program.BOMRef += "-" + setting.Value
		}
	}
	i.add(root, program)
	for _, module := range append(info.Deps, &debug.Module{Path: "stdlib", Version: strings.TrimPrefix(info.GoVersion, "go")}) {
		module = cmp.Or(module.Replace, module)
		purl := "pkg:golang/" + module.Path + "@" + url.QueryEscape(module.Version)
		i.add(program, cdx.Component{BOMRef: purl, Type: cdx.ComponentTypeLibrary, Name: module.Path, Version: module.Version, PackageURL: purl})
	}
}

func (i inventory) addChart(root cdx.Component, name string, values []byte) error {
	var tree map[string]any
	if err := yaml.Unmarshal(values, &tree); err != nil {
		return fmt.Errorf("the values of chart %s: %w", name, err)
	}
	chart := cdx.Component{BOMRef: name, Type: cdx.ComponentTypeApplication, Name: name, Version: root.Version}
	i.add(root, chart)
	for _, image := range images(tree, root.Version) {
		repository, tag, _ := strings.Cut(image, ":")
		i.add(chart, cdx.Component{BOMRef: image, Type: cdx.ComponentTypeContainer, Name: repository, Version: tag})
	}
	return nil
}

// images returns the default of each value named image, which is text or has a name and a version. Empty text means the controller.
func images(values map[string]any, version string) (found []string) {
	for key, value := range values {
		switch section, isSection := value.(map[string]any); {
		case key != "image":
			found = append(found, images(section, version)...)
		case isSection:
			found = append(found, fmt.Sprint(section["name"], ":", section["version"]))
		default:
			found = append(found, cmp.Or(fmt.Sprint(value), ociimage.ControllerRepository+":"+version))
		}
	}
	return found
}
