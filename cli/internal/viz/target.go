package viz

import (
	"errors"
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

// ParseTarget reads KIND [NAME...] or KIND/NAME..., as kubectl does. No arguments, or "all", are workloads of every kind.
func ParseTarget(args []string) (kind string, names []string, err error) {
	if len(args) == 0 {
		return "", nil, nil
	}
	if !strings.Contains(args[0], "/") {
		kind, err = parseKind(args[0])
		return kind, args[1:], err
	}
	for i, arg := range args {
		word, name, _ := strings.Cut(arg, "/")
		next, err := parseKind(word)
		if err != nil {
			return "", nil, err
		}
		if i > 0 && next != kind {
			return "", nil, errors.New("the objects are of different kinds; name one kind at a time, or none for all workloads")
		}
		kind, names = next, append(names, name)
	}
	return kind, names, nil
}

func shortName(o metricsapi.Object) string {
	for _, kind := range kindSpellings() {
		if kind[0] == o.Kind {
			return kind[1] + "/" + o.Name
		}
	}
	return o.Kind + "/" + o.Name
}
