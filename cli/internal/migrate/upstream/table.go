// Package upstream says what becomes of each Helm value of upstream Linkerd. It is the only table of them:
// the conversion, the errors of install and the manual all read it.
package upstream

import (
	"maps"
	"slices"
	"strings"
)

// A Status is what becomes of a key.
type Status string

const (
	Mapped      Status = "mapped"
	NotNeeded   Status = "not needed"
	Unsupported Status = "unsupported"
)

// A Risk is the harm in going on without an unsupported key.
type Risk string

const (
	Security Risk = "weakens security"
	Traffic  Risk = "can cut traffic"
)

// A Key is one of upstream's values, with everything below it.
type Key struct {
	Path   string
	Status Status
	Risk   Risk
	// A mapped key goes to one of these: a value of ours, variables of the proxy, or a flag of install.
	To   string
	Env  []string
	Flag string
	// Spellings replace the values that are written differently here.
	Spellings map[any]any
	// Defaults are upstream's own, as YAML. A key that holds one of them needs no counterpart.
	Defaults []string
	// Empty is set where an empty value is a choice, and is what a null stands for.
	Empty any
	// Note says why a key has no counterpart and what to do, or what differs in the counterpart.
	Note string
}

// Target names a mapped key's counterpart.
func (k Key) Target() string {
	if len(k.Env) > 0 {
		return strings.Join(k.Env, " and ") + " in proxy.additionalEnv"
	}
	return k.To + k.Flag
}

// Advice says what to write in place of the key.
func (k Key) Advice() string {
	switch {
	case k.Status == Mapped && k.Note == "":
		return "use " + k.Target()
	case k.Status == Mapped:
		return "use " + k.Target() + "; " + k.Note
	case k.Risk != "":
		return "it is unsupported, and dropping a value of your own " + string(k.Risk) + ": " + k.Note
	}
	return "drop it, as it is " + string(k.Status) + ": " + k.Note
}

// A Table holds the keys of one chart.
type Table []Key

// Find returns the key with exactly this path.
func (t Table) Find(path string) (Key, bool) {
	if i := slices.IndexFunc(t, func(key Key) bool { return key.Path == path }); i >= 0 {
		return t[i], true
	}
	return Key{}, false
}

// IsParent reports whether there are keys below path.
func (t Table) IsParent(path string) bool {
	return slices.ContainsFunc(t, func(key Key) bool { return strings.HasPrefix(key.Path, path+".") })
}

// Walk visits, in order, the keys that value holds at path. The top level has the path "".
// It also visits each path that the table lacks, and each parent that has no keys below it, with a Key that has no Status.
func (t Table) Walk(path string, value any, visit func(key Key, value any)) {
	if key, ok := t.Find(path); ok {
		visit(key, value)
		return
	}
	branch, _ := value.(map[string]any)
	if path != "" && (len(branch) == 0 || !t.IsParent(path)) {
		visit(Key{Path: path}, value)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(branch)) {
		below := strings.TrimPrefix(path+"."+name, ".")
		// Helm does not split a file's key at its dots, so upstream never read such a key.
		if name == "" || strings.Contains(name, ".") {
			visit(Key{Path: strings.TrimPrefix(path+`."`+name+`"`, ".")}, branch[name])
			continue
		}
		t.Walk(below, branch[name], visit)
	}
}

// each returns a copy of key for every path in a list separated by spaces.
func each(paths string, key Key) (keys Table) {
	for path := range strings.FieldsSeq(paths) {
		key.Path = path
		keys = append(keys, key)
	}
	return keys
}

// under returns keys that keep their names, below prefix.
func under(prefix, paths string, key Key) Table {
	keys := each(paths, key)
	for i := range keys {
		keys[i].Status, keys[i].To = Mapped, prefix+keys[i].Path
	}
	return keys
}

func same(paths string) Table { return under("", paths, Key{}) }

func renamed(path, to string) Table { return Table{{Path: path, Status: Mapped, To: to}} }

func respelled(path, to, note string, spellings map[any]any) Table {
	return Table{{Path: path, Status: Mapped, To: to, Note: note, Spellings: spellings}}
}

func resources(path, to string) Table {
	unset := []string{`{limit: "", request: ""}`}
	return Table{
		{Path: path + ".cpu", Status: Mapped, To: to + ".cpu", Defaults: unset},
		{Path: path + ".memory", Status: Mapped, To: to + ".memory", Defaults: unset},
		{Path: path + ".ephemeral-storage", Status: Mapped, To: to + ".ephemeralStorage", Defaults: unset},
	}
}

func variables(path, names string, defaults ...string) Table {
	key := Key{Path: path, Status: Mapped, Defaults: defaults}
	for name := range strings.FieldsSeq(names) {
		key.Env = append(key.Env, "LINKERD2_PROXY_"+name)
	}
	return Table{key}
}

func notNeeded(paths, note string) Table { return each(paths, Key{Status: NotNeeded, Note: note}) }

func unsupported(paths, note string, defaults ...string) Table {
	return risky("", paths, note, defaults...)
}

func risky(risk Risk, paths, note string, defaults ...string) Table {
	return each(paths, Key{Status: Unsupported, Risk: risk, Note: note, Defaults: defaults})
}
