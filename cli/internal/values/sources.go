package values

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	goyaml "go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/strvals"

	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/textfile"
)

const (
	// maxSize is what the ConfigMap that stores the choices can hold.
	maxSize = 1 << 20
	// maxMarks is small because the YAML library compares each key of a mapping with every other.
	maxMarks = 20_000
)

// helmHeading is the line that 'helm get values' prints above the values, unless it is given -o.
var helmHeading = regexp.MustCompile(`(?m)^(USER-SUPPLIED|COMPUTED) VALUES:[ \t\r]*$`)

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB, which is all that a ConfigMap can store", maxSize>>20)

// Sources are the flags that set values by key. As in Helm, later fields override earlier ones.
type Sources struct {
	Files, Set, SetString, SetFile []string
}

// Read returns what the sources set, before any check.
func (s Sources) Read(stdin io.Reader) (Tree, error) {
	tree, err := readFiles("--values", s.Files, stdin)
	if err != nil {
		return nil, err
	}
	readFile := func(path []rune) (any, error) {
		text, err := textfile.Read(string(path), stdin)
		return string(text), err
	}
	for _, flag := range []struct {
		name  string
		given []string
		parse func(string, Tree) error
	}{
		{"set", s.Set, strvals.ParseInto},
		{"set-string", s.SetString, strvals.ParseIntoString},
		{"set-file", s.SetFile, func(text string, into Tree) error { return strvals.ParseIntoFile(text, into, readFile) }},
	} {
		for _, assignment := range flag.given {
			if err := flag.parse(assignment, tree); err != nil {
				// The value is left out of the message, as it may be a key.
				key, _, _ := strings.Cut(assignment, "=")
				return nil, fmt.Errorf(`--%s %s: %w (write KEY=VALUE, and a comma inside a value as \,)`, flag.name, key, err)
			}
		}
	}
	if sizeOf(tree) > maxSize {
		return nil, fmt.Errorf("the values are %w", errTooLarge)
	}
	return tree, nil
}

// ReadFiles returns what files that are a command's arguments set, before any check.
func ReadFiles(paths []string, stdin io.Reader) (Tree, error) {
	tree, err := readFiles("values file", paths, stdin)
	if err == nil && sizeOf(tree) > maxSize {
		return nil, fmt.Errorf("the values are %w", errTooLarge)
	}
	return tree, err
}

func readFiles(source string, paths []string, stdin io.Reader) (Tree, error) {
	tree := Tree{}
	for _, path := range paths {
		text, err := textfile.Read(path, stdin)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		text = helmHeading.ReplaceAll(text, nil)
		file, err := parseFile(text)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", source, path, yamledit.Explain(string(text), err))
		}
		tree = Merge(tree, file)
	}
	return tree, nil
}

// sizeOf returns the least that value takes to store, with its aliases expanded.
func sizeOf(value any) int {
	size := 1
	switch typed := value.(type) {
	case string:
		size += len(typed)
	case literal:
		size += len(typed.text)
	case []any:
		for _, item := range typed {
			size += sizeOf(item)
		}
	case Tree:
		for key, entry := range typed {
			size += len(key) + sizeOf(entry)
		}
	}
	return size
}

// A literal is an unquoted YAML scalar that is not a string. Its spelling is kept for a field that wants text,
// so that a version 1.10 does not become 1.1.
type literal struct {
	text  string
	value any
}

// parseFile reads every document of a values file; later ones override earlier ones.
func parseFile(text []byte) (Tree, error) {
	if len(text) > maxSize {
		return nil, errTooLarge
	}
	if err := yamledit.Check(string(text), maxMarks); err != nil {
		return nil, err
	}
	tree := Tree{}
	decoder := goyaml.NewDecoder(bytes.NewReader(text))
	for {
		var document node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return tree, nil
		}
		if err != nil {
			return nil, err
		}
		branch, ok := document.value.(Tree)
		if !ok && document.value != nil {
			return nil, errors.New("the top level must be a mapping of keys to values")
		}
		tree = Merge(tree, branch)
	}
}

// node decodes through the library's callback, which keeps its limits on alias expansion in force.
type node struct{ value any }

func (n *node) UnmarshalYAML(decode func(any) error) error {
	var raw rawNode
	if err := decode(&raw); err != nil {
		return err
	}
	switch raw.Kind {
	case goyaml.MappingNode:
		if err := checkKeys(raw.Node); err != nil {
			return err
		}
		var entries map[string]*node
		err := decode(&entries)
		tree := make(Tree, len(entries))
		for key, entry := range entries {
			tree[key] = entry.get()
		}
		n.value = tree
		return err
	case goyaml.SequenceNode:
		var entries []*node
		err := decode(&entries)
		list := make([]any, len(entries))
		for i, entry := range entries {
			list[i] = entry.get()
		}
		n.value = list
		return err
	default:
		err := decode(&n.value)
		// Kubernetes and Helm read YAML 1.1, in which an unquoted yes or off is a boolean.
		var flag bool
		if _, isText := n.value.(string); !isText {
			n.value = literal{text: raw.Value, value: n.value}
		} else if raw.Style == 0 && decode(&flag) == nil {
			n.value = literal{text: raw.Value, value: flag}
		}
		return err
	}
}

// checkKeys refuses the no-break spaces of text that was copied from a web page. YAML takes them for part of the key,
// so a line that is indented with them would leave its section and set nothing.
func checkKeys(mapping *goyaml.Node) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		if key := mapping.Content[i]; strings.ContainsRune(key.Value, '\u00a0') {
			return fmt.Errorf("line %d: replace the no-break spaces before or in the key with ordinary ones", key.Line)
		}
	}
	return nil
}

func (n *node) get() any {
	if n == nil {
		return nil
	}
	return n.value
}

type rawNode struct{ *goyaml.Node }

func (r *rawNode) UnmarshalYAML(node *goyaml.Node) error {
	r.Node = node
	return nil
}
