package viz

import (
	"fmt"
	"slices"
	"strings"

	"example.com/linkerd/internal/suggest"
	"example.com/linkerd/internal/viz/metricsapi"
)

// kindSpellings lists each kind, then the short form that tables print.
func kindSpellings() [][2]string {
	return [][2]string{
		{"deployment", "deploy"}, {"statefulset", "sts"}, {"daemonset", "ds"}, {"replicaset", "rs"}, {"replicationcontroller", "rc"},
		{"job", "job"}, {"cronjob", "cj"}, {metricsapi.KindPod, "po"}, {metricsapi.KindService, "svc"}, {metricsapi.KindNamespace, "ns"},
	}
}

func parseKind(text string) (string, error) {
	word := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), ".apps"), ".batch")
	var known []string
	for _, kind := range kindSpellings() {
		if slices.Contains([]string{kind[0], kind[0] + "s", kind[1]}, word) {
			return kind[0], nil
		}
		known = append(known, kind[:]...)
	}
	if word == "all" {
		return "", nil
	}
	return "", fmt.Errorf("%.100q is not a kind%s. Name objects as kubectl does: deploy, deploy/web or deploy web api",
		text, suggest.Hint(word, known))
}

// A Target is some objects of one kind, or with no names, all of them.
type Target struct {
	// Kind is empty for workloads of every kind.
	Kind  string
	Names []string
}

// ParseTargets reads KIND[,KIND...] [NAME...] or KIND/NAME..., as kubectl does. No arguments, or "all", are workloads of every kind.
func ParseTargets(args []string) ([]Target, error) {
	if len(args) == 0 {
		return []Target{{}}, nil
	}
	var targets []Target
	add := func(word string, names ...string) error {
		kind, err := parseKind(word)
		i := slices.IndexFunc(targets, func(t Target) bool { return t.Kind == kind })
		if i < 0 {
			i, targets = len(targets), append(targets, Target{Kind: kind})
		}
		targets[i].Names = append(targets[i].Names, names...)
		return err
	}
	if !strings.Contains(args[0], "/") {
		for word := range strings.SplitSeq(args[0], ",") {
			if err := add(word, args[1:]...); err != nil {
				return nil, err
			}
		}
		return targets, nil
	}
	for _, arg := range args {
		word, name, _ := strings.Cut(arg, "/")
		if err := add(word, name); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// ParsePeer reads the KIND or KIND/NAME of --from and --to.
func ParsePeer(text, namespace string) (*metricsapi.Object, error) {
	word, name, named := strings.Cut(text, "/")
	kind, err := parseKind(word)
	switch {
	case err != nil:
		return nil, err
	case named && name == "":
		return nil, fmt.Errorf("%.100q has no name: use KIND/NAME, such as deploy/web", text)
	case kind == metricsapi.KindNamespace:
		// A namespace is not in a namespace.
		namespace = name
	}
	return &metricsapi.Object{Namespace: namespace, Kind: kind, Name: name}, nil
}

// ShortName spells an object as tables and commands do.
func ShortName(o metricsapi.Object) string {
	for _, kind := range kindSpellings() {
		if kind[0] == o.Kind {
			return kind[1] + "/" + o.Name
		}
	}
	return o.Kind + "/" + o.Name
}
