package migrate

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/migrate/upstream"
	"example.com/linkerd/cli/internal/values"
)

const refusedLabel = "REFUSED"

var (
	// YAML reads an unquoted password that starts with a star as an alias.
	quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\*[^\s,]+`)
	// A line of PEM has 64 characters, and no key of a chart is near that long.
	keyPath = regexp.MustCompile(`^"?[\w/-]{1,40}"?(\."?[\w/-]{1,40}"?){0,9}$`)
)

// withoutValues puts an error on one line, without the text that it quotes from the input.
func withoutValues(err error) string {
	return strings.ReplaceAll(quoted.ReplaceAllString(err.Error(), "(hidden)"), "\n", "; ")
}

// name returns the key's path, unless it is unlike one. Bad indentation can turn a secret into a key.
func (f Finding) name() string {
	if f.Status == upstream.Mapped || keyPath.MatchString(f.Path) {
		return f.Path
	}
	return "(a key that is not a plain name)"
}

// WeakensSecurity reports whether the mesh would be more open without some unsupported key.
func (c *Conversion) WeakensSecurity() bool {
	return slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Risk == upstream.Security })
}

// warnings returns a line for each finding that must not be missed.
func (c *Conversion) warnings() (lines []string) {
	for _, f := range c.Findings {
		switch {
		case f.Refused:
			lines = append(lines, fmt.Sprintf("%s: %s: %s", refusedLabel, f.name(), f.Detail))
		case f.Risk != "":
			lines = append(lines, fmt.Sprintf("%s: %s: %s", strings.ToUpper(string(f.Risk)), f.name(), f.Detail))
		}
	}
	return lines
}

// YAML returns the values below the warnings, which so reach whoever reviews the file. With a schema, it returns only that chart's keys.
func (c *Conversion) YAML(only *values.Schema) ([]byte, error) {
	tree := values.Merge(c.Values)
	if only != nil {
		maps.DeleteFunc(tree, func(key string, _ any) bool { return key != refusedKey && !only.Accepts(key) })
	}
	var header []byte
	for _, line := range c.warnings() {
		header = fmt.Appendf(header, "# %s\n", line)
	}
	body, err := yaml.Marshal(tree)
	return append(header, body...), err
}

// Report writes a line for each key, then what is left to do. The warnings come last, where a terminal keeps them in view.
// With forHelm, the steps are those of plain Helm.
func (c *Conversion) Report(to io.Writer, forHelm bool) error {
	if err := c.Settings(to); err != nil {
		return err
	}
	text := strings.Join(c.nextSteps(forHelm), "\n") + "\n"
	if warnings := c.warnings(); len(warnings) > 0 {
		text += "\n" + strings.Join(warnings, "\n") + "\n"
	}
	_, err := io.WriteString(to, text)
	return err
}

// Settings writes a line for each key, and how many there are of each status.
func (c *Conversion) Settings(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	var counts []string
	for _, status := range []upstream.Status{upstream.Mapped, upstream.NotNeeded, upstream.Unsupported} {
		count := 0
		for _, f := range c.Findings {
			if f.Status != status {
				continue
			}
			count++
			detail := f.Detail
			switch {
			case f.Refused || f.Risk != "":
				detail = "see below"
			case detail == f.Path:
				detail = "same name"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\n", status, f.name(), detail)
		}
		counts = append(counts, fmt.Sprintf("%d %s", count, status))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(to, "\n%s.\n", strings.Join(counts, ", "))
	return err
}

func (c *Conversion) nextSteps(forHelm bool) (steps []string) {
	if len(c.openPins()) > 0 {
		steps = append(steps, "If these values are for stable-2.14, add --from stable-2.14 to keep its defaults.")
	}
	if c.CNI {
		return append(steps, "Give the result to 'linkerd install cni -f'.")
	}
	use := "Give the result to both 'linkerd install setup -f' and 'linkerd install control-plane -f'."
	anchors, issuer := "--identity-trust-anchors-file", "--identity-issuer-certificate-file and --identity-issuer-key-file"
	if forHelm {
		use = "The result is for one chart; convert the same files for the other too."
		anchors, issuer = "pki.trustAnchors", "pki.issuer.crt and pki.issuer.key"
	}
	steps = append(steps, use)
	switch {
	case c.get(externalIssuerPath) == true:
	case c.get(externalCAPath) == true, c.get(anchorsPath) != nil && !forHelm:
		steps = append(steps, "The control-plane stage also needs your issuer: add "+issuer+".")
	case c.get(anchorsPath) != nil:
		steps = append(steps, "The control-plane chart also needs your issuer and its roots: add "+anchors+", "+issuer+".")
	case c.ownIssuer:
		steps = append(steps, "The result holds neither your issuer nor its trust anchor, so install would make new ones. "+
			"Add "+anchors+", "+issuer+".")
	default:
		steps = append(steps, "The result holds no trust anchor, so install makes a new one. To keep yours, add "+anchors+", "+issuer+".")
	}
	if c.get("cniEnabled") == true {
		steps = append(steps, "The CNI stage comes first: convert the values of the chart linkerd2-cni with --stage cni.")
	}
	return steps
}
