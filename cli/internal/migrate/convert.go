// Package migrate carries the settings of upstream Linkerd over to this control plane. It contacts no cluster,
// and takes values as a tree, so they may come from a file or from an install's ConfigMap.
package migrate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/migrate/upstream"
	"example.com/linkerd/cli/internal/values"
)

const (
	anchorsPath        = "identity.trustAnchorsPEM"
	externalIssuerPath = "identity.externalIssuer"
	externalCAPath     = "identity.externalCA"
	envPath            = "proxy.additionalEnv"
)

// A Source says what the values were written for.
type Source struct {
	// CNI is for the chart linkerd2-cni, and not linkerd-control-plane.
	CNI bool
	// Stable is for stable-2.14, whose defaults differ from those of edge.
	Stable bool
}

// A Finding is what became of one key. It never holds the key's value, which may be a secret.
type Finding struct {
	Path   string
	Status upstream.Status
	Risk   upstream.Risk
	Detail string
	// Refused marks a value that has a counterpart, which does not accept it.
	Refused bool
}

// The details of a key that says nothing.
const (
	detailEmpty   = "empty"
	detailDefault = "upstream's default"
)

// Unchosen reports a key that is empty, or that has no counterpart and is at upstream's default.
func (f Finding) Unchosen() bool { return f.Detail == detailEmpty || f.Detail == detailDefault }

// A Conversion holds our values, and a finding for each of upstream's keys.
type Conversion struct {
	Source

	Values   values.Tree
	Findings []Finding
	// ownIssuer says that the input held an issuer, which Values cannot.
	ownIssuer bool
	// variables come from keys of their own, and listed from the user's lists.
	variables, listed []any
}

// ReadFiles merges files of upstream's values. Its errors quote nothing from them, as they often hold a private key.
func ReadFiles(paths []string, stdin io.Reader) (values.Tree, error) {
	tree, err := values.ReadFiles(paths, stdin)
	if err != nil {
		return nil, errors.New(withoutValues(err))
	}
	// A failed export leaves an empty file, and converting it would quietly lose every setting.
	if len(tree) == 0 {
		return nil, fmt.Errorf("%s: there are no values; export them again or, if upstream runs with its defaults, give its chart's values.yaml",
			strings.Join(paths, ", "))
	}
	return tree, nil
}

// Convert turns upstream's values into ours.
func Convert(given values.Tree, source Source) (*Conversion, error) {
	c := &Conversion{Source: source, Values: values.Tree{}}
	given = values.Merge(given)
	table, known := source.table(), false
	table.Walk("", given, func(key upstream.Key, value any) {
		known = known || key.Status != "" || table.IsParent(key.Path)
		c.Findings = append(c.Findings, c.convert(key, value, table, given))
	})
	if len(given) > 0 && !known {
		return nil, fmt.Errorf("no key is a value of upstream's chart %s; give that chart's values alone, with their keys at the top level", source.chart())
	}
	if _, other := given["destCNINetDir"]; other && !source.CNI {
		return nil, errors.New("these are values of upstream's chart linkerd2-cni; add --stage cni")
	}
	c.pinStableDefaults()
	c.mergeVariables()
	return c, nil
}

// Stages returns the values of each stage that the source is for, without those that were refused.
func (c *Conversion) Stages() ([]values.Tree, error) {
	tree := values.Merge(c.Values)
	delete(tree, refusedKey)
	return values.Split(tree, c.schemas()...)
}

func (s Source) table() upstream.Table {
	if s.CNI {
		return upstream.CNI()
	}
	return upstream.ControlPlane()
}

func (s Source) chart() string {
	if s.CNI {
		return "linkerd2-cni"
	}
	return "linkerd-control-plane"
}

func (s Source) schemas() []values.Schema {
	if s.CNI {
		return []values.Schema{values.SchemaOf[values.CNI]()}
	}
	return []values.Schema{values.SchemaOf[values.Setup](), values.SchemaOf[values.ControlPlane]()}
}

func (c *Conversion) convert(key upstream.Key, value any, table upstream.Table, given values.Tree) Finding {
	if value == nil {
		value = key.Empty
	}
	found := Finding{Path: key.Path, Status: upstream.NotNeeded}
	switch overridden := overriddenBy(key.Path, given); {
	case key.Status == upstream.NotNeeded:
		found.Detail = key.Note
	case isEmpty(value) && key.Empty == nil:
		found.Detail = detailEmpty
	case key.Status == "" && table.IsParent(key.Path):
		found.Status, found.Refused, found.Detail = upstream.Unsupported, true, "want a mapping"
		c.markRefused(key.Path)
	case key.Status == "":
		found.Status, found.Detail = upstream.Unsupported, "not a known value of "+c.chart()
	case isDefault(key, value):
		found.Detail = detailDefault
	case overridden != "":
		found.Detail = overridden + " overrides it"
	case key.Status == upstream.Unsupported:
		found.Status, found.Risk, found.Detail = key.Status, key.Risk, key.Note
	default:
		return c.carry(key, value)
	}
	return found
}

// overriddenBy returns the key that makes upstream ignore the one at path, if there is one.
func overriddenBy(path string, given values.Tree) string {
	get := func(path string) any {
		value, _ := values.Get(given, path)
		return values.Plain(value)
	}
	switch path {
	case "identityTrustAnchorsPEM":
		if get(externalCAPath) == true {
			return externalCAPath
		}
	case "identity.issuer.tls.crtPEM", "identity.issuer.tls.keyPEM":
		if get("identity.issuer.scheme") == "kubernetes.io/tls" {
			return "identity.issuer.scheme"
		}
	case "proxy.runtime.workers.minimum", "proxy.runtime.workers.maximum", "proxy.runtime.workers.maximumCPURatio":
		if cores := get("proxy.cores"); !isEmpty(cores) && cores != int64(0) {
			return "proxy.cores"
		}
	}
	return ""
}

// carry gives a mapped key's value to its counterpart.
func (c *Conversion) carry(key upstream.Key, value any) Finding {
	found := Finding{Path: key.Path, Status: upstream.Mapped, Detail: key.Target()}
	if key.Note != "" && key.Spellings == nil {
		found.Detail += "; " + key.Note
	}
	if key.Flag != "" {
		c.ownIssuer = true
		return found
	}
	for theirs, ours := range key.Spellings {
		if values.Plain(value) == theirs {
			value = ours
			break
		}
	}
	to := key.To
	if len(key.Env) > 0 {
		var list []any
		for _, name := range key.Env {
			list = append(list, values.Tree{"name": name, "value": value})
		}
		to, value = envPath, list
	}
	alone := values.Tree{}
	values.Set(alone, to, value)
	parts, err := values.Split(alone, c.schemas()...)
	if err != nil {
		c.markRefused(key.Path)
		found.Status, found.Refused, found.Detail = upstream.Unsupported, true, withoutValues(err)
		if key.Spellings != nil {
			found.Detail += "; " + key.Note
		}
		return found
	}
	checked, _ := values.Get(values.Merge(parts...), to)
	switch list, _ := checked.([]any); {
	case len(key.Env) > 0:
		c.variables = append(c.variables, list...)
	case to == envPath:
		c.listed = append(c.listed, list...)
	default:
		values.Set(c.Values, to, checked)
	}
	return found
}

// markRefused leaves a mark in the values that install rejects. Dropping a misspelt "deny" would install an open mesh.
func (c *Conversion) markRefused(path string) {
	paths, _ := c.Values[refusedKey].([]any)
	c.Values[refusedKey] = append(paths, path)
}

// refusedKey is no value of any chart.
const refusedKey = "fixTheseAndConvertAgain"

// mergeVariables makes one list. As in a container, the last variable of a name wins.
func (c *Conversion) mergeVariables() {
	name := func(variable any) any {
		fields, _ := variable.(values.Tree)
		return fields["name"]
	}
	var merged []any
	for _, variable := range slices.Concat(c.variables, c.listed) {
		merged = slices.DeleteFunc(merged, func(earlier any) bool { return name(earlier) == name(variable) })
		merged = append(merged, variable)
	}
	if len(merged) > 0 {
		values.Set(c.Values, envPath, merged)
	}
}

// A pin is a behaviour of stable-2.14 that is not the default here.
type pin struct {
	path  string
	value any
}

// openPins returns the pins on which the values are silent.
func (c *Conversion) openPins() []pin {
	pins := []pin{{"proxyInit.iptablesMode", "legacy"}}
	if !c.CNI {
		pins = append(pins, pin{"proxy.nativeSidecar", false}, pin{"proxy.outboundTransportMode", "transparent"})
	}
	return slices.DeleteFunc(pins, func(p pin) bool { return c.get(p.path) != nil })
}

func (c *Conversion) pinStableDefaults() {
	if !c.Stable {
		return
	}
	for _, p := range c.openPins() {
		values.Set(c.Values, p.path, p.value)
		c.Findings = append(c.Findings, Finding{Path: "(default of 2.14)", Status: upstream.Mapped, Detail: fmt.Sprintf("%s: %v", p.path, p.value)})
	}
}

func (c *Conversion) get(path string) any {
	value, _ := values.Get(c.Values, path)
	return value
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case string:
		return value == ""
	case []any:
		return len(value) == 0
	case values.Tree:
		return len(value) == 0
	}
	return value == nil
}

func isDefault(key upstream.Key, value any) bool {
	have, err := json.Marshal(values.Plain(value))
	return err == nil && slices.ContainsFunc(key.Defaults, func(text string) bool {
		want, err := yaml.YAMLToJSON([]byte(text))
		// A number or a boolean may be in quotes.
		return err == nil && (bytes.Equal(have, want) || value == string(want))
	})
}
