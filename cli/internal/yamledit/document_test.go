package yamledit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSplitFindsRealBoundaries(t *testing.T) {
	want := []string{
		"%YAML 1.2\r\n",
		"--- # note\r\na: |\r\n  ---\r\n---b: 1\r\n...\r\n",
		"---\r\n# only a comment\r\n",
		"---#tight\r\nc: 1\r\n",
		"---\n\ufeffd: 1\n",
		"---\n{\"a\": 1}\n",
		"{\"a\": \"}\"} ",
		"{}\n",
		"---",
	}
	var got, values []string
	for _, section := range Split(strings.Join(want, "")) {
		document, err := section.Parse()
		if err != nil {
			t.Fatal(err)
		}
		got, values = append(got, section.Text), append(values, string(document.Value().JSON()))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{`null`, `{"a":"---\n","---b":1}`, `null`, `{"c":1}`, `{"d":1}`, `{"a":1}`, `{"a":"}"}`, `{}`, `null`}, values); diff != "" {
		t.Error(diff)
	}
}

func TestValuesAreThoseOfKubectl(t *testing.T) {
	for _, text := range []string{
		"a: [yes, No, on, 'yes', y, ~, null, '', 0644, 0x1f, 0o17, 1_000, 1e3, 1.0, -0, +1, 12:30, 2024-01-01, 9007199254740993]",
		"a: [!!str 1, !!int '2', !!binary aGk=, !!float 1, !custom 1, !!null '']",
		"on: 1\n2: 3\n'<<': 4",
		"a: &a {k: 1, l: 1}\nb: &b {k: 2, m: 2}\nc: {k: 0, <<: [*a, *b], m: 3}",
		"a: &x 1\nb: *x\nc: &x 2\nd: *x\na: 3",
		"a: \"\\u00e9 \\x41\"",
	} {
		want, err := kubernetesReads(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := parseOne(t, text).Value(); !Optional(nil).Equal(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got.JSON(), want.JSON())
		}
	}
}

func TestFaultsHaveALineAndACause(t *testing.T) {
	laughs := []string{"a0: &a0 [x, x]"}
	for i := range 40 {
		laughs = append(laughs, fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i))
	}
	deepAlias := "a: &a " + strings.Repeat("[", maxDepth-1) + strings.Repeat("]", maxDepth-1) + "\nb: [[[*a]]]\n"
	for text, want := range map[string]string{
		"a: 1\n---\nb:\n  c: 1\n  d: 2\n e: 3\n": "line 6: not valid YAML: did not find expected key",
		"a:\n  b: 1\n  c: 1\n\td: 2\n":           "line 4: not valid YAML: found a tab character that violates indentation; indent with spaces",
		"a: b: c\n":                              "line 1: not valid YAML: mapping values are not allowed",
		"a: 1\nb: \"open\nc: 1\n":                "line 2: not valid YAML: found unexpected end of stream",
		"a: 1\nb: {{ .Values.b }}\n":             "line 2: a key must be a string; if this is a template, render it first",
		"a: &x 1\n---\nb: 1\nc: *x\n":            "line 4: the alias *x has no anchor",
		"a: &x\n  b: *x\n":                       "line 2: the alias *x is inside its own anchor",
		"a: 1\n<<: 2\n":                          "line 2: the merge key << needs a map",
		"a: 1\nb: .inf\n":                        `line 2: ".inf" is not a value that Kubernetes can read`,
		"a: 1\nb: \x1b[0m\n":                     "line 2: not valid YAML: control characters",
		"{\"a\": 1}\n{\n\"a\": 1\n\"b\": 2}\n":   "line 4: not valid JSON: invalid character",
		"{\n\"a\": [1,\n":                        "line 2: not valid JSON: it ends too soon",
		"a:\u00a01\nb: 2\n":                      "replace the no-break spaces",
		"```yaml\na: 1\n```\n":                   "remove the Markdown fence",
		strings.Join(laughs, "\n"):               "expand to more than the limit of 32 MiB",
		deepAlias:                                "line 2: nested more than 200 levels deep",
		"a: " + strings.Repeat("[", 1e5):         "line 1: nested more than 200 levels deep",
		"a: [" + strings.Repeat("1,", 4e6) + "]": "line 1: the document has more than the limit",
		strings.Repeat(`{"a":`, 201) + "1" + strings.Repeat("}", 201): "line 1: nested more than 200 levels deep",
	} {
		var err error
		for _, section := range Split(text) {
			if _, err = section.Parse(); err != nil {
				break
			}
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}
