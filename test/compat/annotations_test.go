package compat_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

var (
	// A row of the annotations' reference page begins with the key and a description of its values.
	referenceRow = regexp.MustCompile("(?m)^\\| `([a-z][a-z0-9./-]+)` \\| ([^|]+) \\|")
	// Some of those descriptions list every value, as "plain or json" does.
	listOfWords = regexp.MustCompile(`^([\w-]+, )*[\w-]+ or [\w-]+$`)
)

// TestAnnotations records the settings that injection accepts, and the keys that it writes on a pod.
func TestAnnotations(t *testing.T) {
	t.Parallel()
	settings := documentedSettings(t)
	for _, file := range records(t, "annotations") {
		for _, fact := range readLines(t, file) {
			_, setting, _ := strings.Cut(fact, " accepts ")
			settings = append(settings, setting)
		}
	}
	facts := injectedKeys(t)
	for name, place := range map[string]inject.Place{"pod": inject.OnPod, "namespace": inject.OnNamespace, "service": inject.OnService} {
		for _, setting := range settings {
			if accepted(place, setting) {
				facts = append(facts, name+" accepts "+setting)
			}
		}
	}
	hold(t, "annotations", facts)
}

// accepted reports whether KEY=VALUE takes effect. Injection would pass over a key that is not its own in silence,
// so it must also object to the same key with a value that nothing accepts.
func accepted(place inject.Place, setting string) bool {
	key, value, _ := strings.Cut(setting, "=")
	refused := func(value string) bool {
		problems := inject.CheckMetadata(metav1.ObjectMeta{Annotations: map[string]string{key: value}}, place, nil)
		return slices.ContainsFunc(problems, func(problem inject.Problem) bool { return !problem.Advisory })
	}
	return !refused(value) && refused("\x00 ?")
}

// documentedSettings returns each annotation with all of its values, or with one sample if they cannot be listed.
func documentedSettings(t *testing.T) []string {
	t.Helper()
	settings := []string{
		"linkerd.io/inject=enabled", "linkerd.io/inject=ingress", "linkerd.io/inject=disabled",
		"config.linkerd.io/env-outbound-connect-keepalive=1s",
	}
	page := must(os.ReadFile(filepath.Join(harness.Root(t), "docs", "reference", "annotations.md")))(t)
	for _, row := range referenceRow.FindAllStringSubmatch(string(page), -1) {
		key, description := row[1], row[2]
		if !strings.Contains(key, "/") {
			key = "config.linkerd.io/" + key
		}
		samples := samplesFor(key)
		if listOfWords.MatchString(description) {
			for value := range strings.SplitSeq(strings.Replace(description, " or ", ", ", 1), ", ") {
				settings = append(settings, key+"="+value)
			}
		} else if i := slices.IndexFunc(samples, func(sample string) bool { return accepted(inject.OnPod, key+"="+sample) }); i >= 0 {
			settings = append(settings, key+"="+samples[i])
		} else if os.Getenv(recordEnv) != "" {
			t.Errorf("%s accepts none of the samples, so it would not be recorded; add one", key)
		}
	}
	return settings
}

// samplesFor returns values that a user might write, with the likeliest first.
func samplesFor(key string) []string {
	switch {
	case strings.HasSuffix(key, "-version"):
		return []string{"edge-26.8.3"}
	case strings.Contains(key, "-cpu-"):
		return []string{"100m", "0.5"}
	}
	return []string{
		"example.com/proxy", "25,8000-8100", "10.0.0.0/8", "warn,linkerd=debug", `[{"name":"A","value":"b"}]`, "1m30s", "250Mi", "5000",
	}
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: app}]}
`

func injectedKeys(t *testing.T) (facts []string) {
	t.Helper()
	user := harness.NoCluster(t)
	saved := filepath.Join(t.TempDir(), "install.yaml")
	noError(t, os.WriteFile(saved, []byte(user.Linkerd(t, "install", "--ignore-cluster").OK()), 0o600))
	var injected struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	manifest := user.WithStdin(deployment).Linkerd(t, "inject", "--manual", "--from-manifests", saved, "-").OK()
	noError(t, yaml.Unmarshal([]byte(manifest), &injected))
	template := injected.Spec.Template
	for kind, entries := range map[string]map[string]string{"annotation": template.Annotations, "label": template.Labels} {
		for key := range entries {
			if strings.Contains(key, "linkerd.io/") {
				facts = append(facts, "pod gets the "+kind+" "+key)
			}
		}
	}
	return facts
}
