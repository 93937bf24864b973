package faults_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

const (
	// refusalMemoryCap is for input past a limit, and workMemoryCap for the costliest input within them.
	refusalMemoryCap = 512 << 20
	workMemoryCap    = 1 << 30

	configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
)

// capped runs a command line under caps that the kernel enforces.
func capped(t *testing.T, memory int, input, command string) harness.Result {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the caps need Linux")
	}
	// Each thread's stack counts as data, so their number must not depend on the machine.
	return harness.NoCluster(t).WithEnv("GOMAXPROCS=4").WithStdin(input).
		Shell(t, fmt.Sprintf("ulimit -d %d -t %d; linkerd %s", memory>>10, cpuSecondsCap, command))
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func list(items int) string { return "a: [" + strings.Repeat("1,", items) + "1]\n" }

func TestEveryFileHasLimits(t *testing.T) {
	t.Parallel()
	inputs := map[string]string{
		"a long list":     list(3_900_000),
		"deep nesting":    "a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000),
		"nested aliases":  "a0: &a0 [1]\n" + numbered("a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d, *a%[1]d]\n", 40),
		"a repeated text": "a: &a " + strings.Repeat("a", 500_000) + "\nb: [" + strings.Repeat("*a,", 9000) + "*a]",
		"many documents":  strings.Repeat("---\n", 900_000),
	}
	const mutation, values = "install --ignore-cluster --pod-mutation", "install --ignore-cluster -f"
	for _, command := range []string{"inject", "profile web --open-api", values, mutation, "upgrade --from-manifests"} {
		t.Run(command, func(t *testing.T) {
			refuses(t, capped(t, refusalMemoryCap, "", command+" /dev/zero"), "limit of 64 MiB")
			for name, input := range inputs {
				// The PodMutation parser refuses these two in its library's words.
				cause := "limit"
				if command == mutation && (name == "deep nesting" || name == "nested aliases") {
					cause = "--pod-mutation"
				}
				t.Run(name, func(t *testing.T) { refuses(t, capped(t, refusalMemoryCap, input, command+" -"), cause) })
			}
		})
	}
	for name, test := range map[string]struct{ command, input, cause string }{
		"many keys of values":     {values + " -", numbered("k%[1]x:\n", 100_000), "limit of 20000"},
		"many keys of a mutation": {mutation + " -", numbered("k%[1]x:\n", 100_000), "limit of 1000 keys"},
		"a large value":           {"install --ignore-cluster --set-file proxy.logLevel=-", strings.Repeat("a", 2<<20), "limit of 1 MiB"},
		"many large documents":    {"inject -", strings.Repeat("---\n"+configMap+list(900_000), 6), "limit of 5000000"},
		"many objects in JSON":    {"inject -", strings.Repeat("{}", 4_000_000), "limit of 100000 documents"},
		"many annotations":        {"inject -", pod(numbered("config.linkerd.io/env-a%[1]d: a, ", 4000)), "256"},
		"many ports":              {"inject -", pod("config.linkerd.io/opaque-ports: '" + strings.Repeat("1-65535,", 10_000) + "1'"), "1024"},
		"a path named many times": {"profile web --open-api -", "openapi: 3.1.0\na: {get: {responses: {" + numbered("%[1]d: {}, ", 600) + "}}}\npaths:\n" +
			numbered("  /%[1]d: {$ref: '#/a'}\n", 5000), "limit of 200000"},
		"many servers": {"profile web --open-api -", "openapi: 3.1.0\npaths: {/: {get: {}}}\nservers:\n" + numbered("- url: /%[1]d\n", 50_000),
			"limit of 256"},
		"many methods":             {"profile web --proto -", "service S {" + numbered("rpc M%[1]d(A) returns (B);", 20_001) + "}", "limit of 20000 routes"},
		"a large proto":            {"profile web --proto -", strings.Repeat(";", 5<<20), "limit of 4 MiB"},
		"a fault after good input": {"inject -", pod("") + "\n---\n" + inputs["deep nesting"], "limit"},
	} {
		t.Run(name, func(t *testing.T) { refuses(t, capped(t, refusalMemoryCap, test.input, test.command), test.cause) })
	}
}

func pod(annotations string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {" + annotations + "}}, spec: {containers: [{name: a, image: a}]}}"
}

func TestTheCostliestInputWithinTheLimitsFits(t *testing.T) {
	t.Parallel()
	document := "---\n" + configMap + list(999_000)
	if got := capped(t, workMemoryCap, document+document, "inject -").OK(); got != document+document {
		t.Errorf("the input changed to %.100s", got)
	}
	kindless := "apiVersion: v1\nkind: List\nitems:\n" + strings.Repeat("- a: b\n", 100_000)
	if got := capped(t, workMemoryCap, kindless, "inject -").OK(); got != kindless {
		t.Errorf("the input changed to %.100s", got)
	}
	refuses(t, capped(t, workMemoryCap, document, "upgrade --from-manifests -"), "linkerd install")
}
