package yamledit

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeyaml "sigs.k8s.io/yaml"
)

var testOptional = Optional{"meta", "notes", "list"}

func parseOne(t testing.TB, text string) *Document {
	t.Helper()
	sections := Split(text)
	if len(sections) != 1 {
		t.Fatalf("%q has %d sections", text, len(sections))
	}
	document, err := sections[0].Parse()
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return document
}

// kubernetesReads returns the value that kubectl gives to text.
func kubernetesReads(text string) (*Value, error) {
	if json.Valid([]byte(text)) {
		return ParseValue([]byte(text))
	}
	converted, err := kubeyaml.YAMLToJSON([]byte(strings.TrimSuffix(text, "\n") + "\n"))
	if err != nil {
		return nil, err
	}
	return ParseValue(converted)
}

func rewrite(t *testing.T, text string, want *Value) string {
	t.Helper()
	edited, err := parseOne(t, text).Rewrite(want, testOptional)
	if err != nil {
		t.Fatalf("rewriting %q to %s: %v", text, want.JSON(), err)
	}
	if got, err := kubernetesReads(edited); err != nil || !testOptional.Equal(got, want) {
		t.Fatalf("kubectl reads\n%s\nas %s (%v), want %s", edited, got.JSON(), err, want.JSON())
	}
	return edited
}

// additions show how k: v is written under meta.notes.
var additions = map[string]struct{ before, after string }{
	"a new key": {
		"meta:\n  notes:\n    a: b # why\n\n# end\n",
		"meta:\n  notes:\n    a: b # why\n    k: v\n\n# end\n"},
	"a comment stays with its key": {
		"meta:\n    a: 1\n    # about z\n    z: 1\n",
		"meta:\n    a: 1\n    notes:\n        k: v\n    # about z\n    z: 1\n"},
	"no parent": {
		"spec: 1\n",
		"meta:\n  notes:\n    k: v\nspec: 1\n"},
	"CRLF and no last line end": {
		"meta:\r\n  a: 1",
		"meta:\r\n  a: 1\r\n  notes:\r\n    k: v"},
	"CR": {
		"# note\rmeta:\r  a: 1\r",
		"# note\rmeta:\r  a: 1\r  notes:\r    k: v\r"},
	"empty braces": {
		"meta:\n  notes: {} # none\n",
		"meta:\n  notes: {k: v} # none\n"},
	"empty parent": {
		"meta: {}\n",
		"meta: # before inject: {}\n  notes:\n    k: v\n"},
	"left blank": {
		"meta:\n  notes:  # later\n    # a: b\n",
		"meta:\n  notes: # before inject: (blank)  # later\n    k: v\n    # a: b\n"},
	"null": {
		"meta:\n  notes: ~\n",
		"meta:\n  notes: # before inject: ~\n    k: v\n"},
	"null on its own line": {
		"meta:\n  notes:\n     null\n",
		"meta:\n  notes:\n     # before inject: null\n     k: v\n"},
	"after a block scalar": {
		"meta:\n  notes:\n    a: |\n      # text\n      ---\n\nz: 1\n",
		"meta:\n  notes:\n    a: |\n      # text\n      ---\n    k: v\n\nz: 1\n"},
	"after a block scalar that keeps its blank lines": {
		"meta:\n  notes:\n    a: >+\n      text\n\n\nz: 1\n",
		"meta:\n  notes:\n    a: >+\n      text\n\n\n    k: v\nz: 1\n"},
	"after a block scalar at the end of the file": {
		"meta:\n  notes:\n    a: |\n      text",
		"meta:\n  notes:\n    a: |\n      text\n    k: v"},
	"after folded scalars": {
		"meta:\n  notes:\n    a: 'it''s\n      #'\n    b: one\n      two\n",
		"meta:\n  notes:\n    a: 'it''s\n      #'\n    b: one\n      two\n    k: v\n"},
	"explicit keys and tags": {
		"? meta\n: !!map\n  ? notes\n  : a: !!str 1\n",
		"? meta\n: !!map\n  ? notes\n  : a: !!str 1\n    k: v\n"},
	"the last of two equal keys": {
		"meta:\n  a: 1\nmeta:\n  b: 1\n",
		"meta:\n  a: 1\nmeta:\n  b: 1\n  notes:\n    k: v\n"},
	"an alias": {
		"a: &x {b: c}\nmeta:\n  notes: *x\n",
		"a: &x {b: c}\nmeta:\n  notes: # before inject: *x\n    <<: *x\n    k: v\n"},
	"an anchor that is used elsewhere": {
		"meta:\n  notes: &x\n    b: 'yes'\nother: *x # same\n",
		"meta:\n  notes: &x\n    b: 'yes'\n    k: v\nother: # before inject: *x # same\n  b: \"yes\"\n"},
	"an anchor that is merged elsewhere": {
		"meta: &x\n  a: 1\nother:\n  <<: *x\n",
		"meta: &x\n  a: 1\n  notes:\n    k: v\nother:\n  <<: # before inject: *x\n    a: 1\n"},
	"after a merge key": {
		"a: &x {b: c}\nmeta:\n  notes:\n    z: z\n    <<: *x\n",
		"a: &x {b: c}\nmeta:\n  notes:\n    z: z\n    <<: *x\n    k: v\n"},
	"inherited": {
		"a: &x {notes: {b: c}}\nmeta:\n  <<: *x\n",
		"a: &x {notes: {b: c}}\nmeta:\n  <<: # before inject: *x\n    notes:\n      b: c\n      k: v\n"},
	"flow style": {
		"meta: {a: 1}\n",
		"meta: {notes: {k: v}, a: 1}\n"},
	"flow style with empty braces": {
		"meta: {notes: {}}\n",
		"meta: {notes: {k: v }}\n"},
	"flow style with an alias": {
		"a: &x {b: c}\nmeta: {notes: *x, z: 1}\n",
		"a: &x {b: c}\nmeta: {notes: # before inject: *x\n    {b: c, k: v}, z: 1}\n"},
	"compact JSON": {
		`{"meta":{"a":"\ud83d\ude00\/"}}`,
		`{"meta":{"notes":{"k":"v"},"a":"\ud83d\ude00\/"}}`},
	"indented JSON": {
		"{\n\t\"meta\": {\n\t\t\"a\": 1.0\n\t}\n}\n",
		"{\n\t\"meta\": {\n\t\t\"notes\": {\n\t\t\t\"k\": \"v\"\n\t\t},\n\t\t\"a\": 1.0\n\t}\n}\n"},
	"JSON with empty braces": {
		`{"meta": {"notes": {}}}`,
		`{"meta": {"notes": {"k": "v" }}}`},
	"JSON with null": {
		`{"meta": {"notes": null}}`,
		"{\"meta\": {\"notes\": {\"k\": \"v\"\t}}}"},
}

// withoutEmpties leaves out the optional keys that say nothing, as a caller does that cannot know how they were written.
func withoutEmpties(v *Value, path ...string) *Value {
	return testOptional.Prune(testOptional.Prune(v, append(path, "meta")...), path...)
}

func TestAnAdditionIsSmallAndUndone(t *testing.T) {
	for name, tc := range additions {
		t.Run(name, func(t *testing.T) {
			original := parseOne(t, tc.before).Value()
			after := rewrite(t, tc.before, original.With(&Value{Kind: String, Text: "v"}, "meta", "notes", "k"))
			if diff := cmp.Diff(tc.after, after); diff != "" {
				t.Errorf("adding (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(tc.before, rewrite(t, after, withoutEmpties(original))); diff != "" {
				t.Errorf("undoing (-want +got):\n%s", diff)
			}
		})
	}
}

func TestPatches(t *testing.T) {
	for name, tc := range map[string]struct {
		before, op, path, operand, after string
		oneWay                           bool
	}{
		"first in a list": {before: "list:\n# about a\n- name: a\n", op: "add", path: "/list/0", operand: `{"name":"b","args":["--x","1"]}`,
			after: "list:\n- name: b\n  args:\n  - --x\n  - \"1\"\n# about a\n- name: a\n"},
		"last in an indented list": {before: "list:\n  -   name: a\n      b: c\n", op: "add", path: "/list/-", operand: `{"pem":"A\nB\n","z":{}}`,
			after: "list:\n  -   name: a\n      b: c\n  - pem: |\n      A\n      B\n    z: {}\n"},
		"a list on its parent's dash": {before: "a:\n- - b\n", op: "add", path: "/a/0/0", operand: `"c"`, after: "a:\n- - c\n  - b\n"},
		"last in brackets":            {before: "list: [a, b,]\n", op: "add", path: "/list/-", operand: `"c d"`, after: "list: [a, b, \"c d\",]\n"},
		"an aliased list": {before: "a: &x [b]\nlist: *x\n", op: "add", path: "/list/-", operand: `"c"`,
			after: "a: &x [b]\nlist: # before inject: *x\n- b\n- c\n"},
		"a key with a slash": {before: "a: 1\n", op: "add", path: "/b~1c~0", operand: `"{{ \"x\" }}\\\n"`,
			after: "a: 1\n\"b/c~\": \"{{ \\\"x\\\" }}\\\\\\n\"\n"},
		"a scalar keeps its quotes":  {before: "a: 'b' # c\n", op: "replace", path: "/a", operand: `"it's"`, after: "a: 'it''s' # c\n"},
		"a scalar that needs quotes": {before: "a: 100m\n", op: "replace", path: "/a", operand: `"1"`, after: "a: # before inject: 100m\n  \"1\"\n"},
		"a block scalar":             {before: "a: |\n  b\nc: d\n", op: "replace", path: "/a", operand: `"e"`, after: "a: \"e\"\nc: d\n", oneWay: true},
		"another kind":               {before: "a:\n- b\nc: d\n", op: "replace", path: "/a", operand: `{"e":1}`, after: "a: {e: 1}\nc: d\n", oneWay: true},
		"the key on a dash":          {before: "a:\n- b: 1\n  c: 2\n", op: "remove", path: "/a/0/b", after: "a:\n- c: 2\n", oneWay: true},
		"the only key":               {before: "a: &x\n  b: 1\nc: 2\n", op: "remove", path: "/a/b", after: "a: &x {}\nc: 2\n", oneWay: true},
		"comments outlive their map": {before: "a: 1\nnotes:\n  # b: c\n  k: v\n", op: "remove", path: "/notes", after: "a: 1\n  # b: c\n", oneWay: true},
		"comments in brackets stay":  {before: "a: [b, # c\n  d]\n", op: "remove", path: "/a/1", after: "a: [b, # c\n  ]\n", oneWay: true},
		"an anchor that goes":        {before: "a: &x [1]\nb: *x\n", op: "remove", path: "/a", after: "b: # before inject: *x\n- 1\n", oneWay: true},
		"a pair without braces":      {before: "a: [b: 1]\n", op: "add", path: "/a/0/c", operand: "2", after: "a: [{c: 2, b: 1}]\n", oneWay: true},
	} {
		t.Run(name, func(t *testing.T) {
			original := parseOne(t, tc.before).Value()
			want, err := original.Patch(tc.op, tc.path, []byte(tc.operand))
			if err != nil {
				t.Fatal(err)
			}
			after := rewrite(t, tc.before, want)
			if diff := cmp.Diff(tc.after, after); diff != "" {
				t.Errorf("patching (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(tc.before, rewrite(t, after, original)); diff != "" && !tc.oneWay {
				t.Errorf("undoing (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAPatchForAMissingPlaceFails(t *testing.T) {
	value := parseOne(t, "a: [1]\n").Value()
	for _, tc := range [][2]string{{"remove", "/b"}, {"replace", "/a/1"}, {"add", "/a/2"}, {"add", "/b/c"}, {"add", "/a/0/c"}, {"move", "/a"}} {
		if result, err := value.Patch(tc[0], tc[1], []byte("1")); err == nil {
			t.Errorf("%s %s gave %s", tc[0], tc[1], result.JSON())
		}
	}
}

func TestAnEditThatWouldChangeTheMeaningIsRefused(t *testing.T) {
	// The alias is a key, which cannot be written out.
	document := parseOne(t, "a: &x b\n*x : c\n")
	_, err := document.Rewrite(document.Value().With(&Value{Kind: String, Text: "d"}, "a"), nil)
	if err == nil || !strings.Contains(err.Error(), "line 1: this YAML cannot be edited in place") {
		t.Errorf("got %v", err)
	}
}

func TestStringsStayStrings(t *testing.T) {
	for _, text := range []string{"", " a", "a ", "no", "Null", "~", "1", "1e3", "0x1F", "0o7", "1_000",
		"12:30", "2024-01-01", "2024-01-01T00:00:00Z", ".inf", "a: b", "a #b", "a:",
		"-", "--", "---", "- a", "*a", "&a", "!a", "%a", "@a", "`a", "<<", "=", "a,b", "[a]", "{{a}}",
		"a\n", "a\n\nb\n", " a\nb\n", "\t", "\x00\x7f\u0085\u2028\ufeff", "é😀", `'"\`} {
		item := &Value{Kind: String, Text: text}
		for _, before := range []string{"a:\n  b: c\n", "a: {b: c}\n", `{"a":{"b":"c"}}`} {
			rewrite(t, before, parseOne(t, before).Value().With(&Value{Kind: Map, Keys: []string{text, "z"}, Items: []*Value{item, item}}, "a", "d"))
		}
	}
}

// FuzzRewrite checks that an edit is either refused or means to kubectl what was asked, and can be undone exactly.
func FuzzRewrite(f *testing.F) {
	for _, tc := range additions {
		f.Add(tc.before)
	}
	f.Add("000:\n !")
	f.Add("a: &x\n b: &x\n\nc: *x")
	f.Fuzz(func(t *testing.T, text string) {
		var joined strings.Builder
		for _, section := range Split(text) {
			joined.WriteString(section.Text)
			document, err := section.Parse()
			// Files reach the editor as UTF-8 without a byte order mark.
			if err != nil || !document.Value().Is(Map) || strings.ToValidUTF8(section.Text, "") != section.Text || strings.Contains(section.Text, "\ufeff") {
				continue
			}
			checkRewrite(t, section, document)
		}
		if joined.String() != text {
			t.Errorf("the sections add up to %q", joined.String())
		}
	})
}

func checkRewrite(t *testing.T, section Section, document *Document) {
	original := document.Value()
	want := original.With(&Value{Kind: String, Text: "v"}, "meta", "notes", "k")
	after, err := document.Rewrite(want, testOptional)
	if err != nil {
		return
	}
	if section.Text = after; !section.means(want, testOptional) {
		t.Fatalf("%q does not mean %s", after, want.JSON())
	}
	section = document.section
	if before, err := kubernetesReads(section.Text); err == nil && testOptional.Equal(before, original) {
		if got, err := kubernetesReads(after); err != nil || !testOptional.Equal(got, want) {
			t.Fatalf("kubectl reads %q as %s (%v), want %s", after, got.JSON(), err, want.JSON())
		}
	}
	meta, notes := original.Get("meta"), original.Get("meta", "notes")
	isAddition := notes.Get("k") == nil && (meta == nil || meta.Is(Null) || meta.Is(Map)) && (notes == nil || notes.Is(Null) || notes.Is(Map))
	// Tags, explicit keys, old notes and line ends other than LF and CRLF only have to keep their meaning.
	if !isAddition || strings.ContainsAny(strings.ReplaceAll(section.Text, "\r\n", ""), "!?\r\u0085\u2028\u2029") || strings.Contains(section.Text, notePrefix) {
		return
	}
	if back, err := parseOne(t, after).Rewrite(withoutEmpties(original), testOptional); back != section.Text {
		t.Fatalf("%q became %q and then %q (%v)", section.Text, after, back, err)
	}
}
