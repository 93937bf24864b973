package cmd

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const (
	plainPod    = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: café\nspec:\n  containers:\n  - {name: app, image: app}\n"
	injectedPod = "apiVersion: v1\nkind: Pod\nmetadata:\n  annotations:\n    linkerd.io/inject: enabled\n  name: café\n" +
		"spec:\n  containers:\n  - {name: app, image: app}\n"
)

// pipeThrough runs the CLI with no kubeconfig.
func pipeThrough(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errs bytes.Buffer
	environment := map[string]string{"KUBECONFIG": filepath.Join(t.TempDir(), "none")}
	code = Run(t.Context(), args, Streams{In: strings.NewReader(stdin), Out: &out, Err: &errs}, func(key string) string {
		return environment[key]
	})
	return out.String(), errs.String(), code
}

func mustPipe(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	stdout, stderr, code := pipeThrough(t, stdin, args...)
	if code != 0 {
		t.Fatalf("%v: %s", args, stderr)
	}
	return stdout
}

func saveUnder(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInjectKeepsTheEncoding(t *testing.T) {
	for _, saved := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM), unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	} {
		before, _ := saved.NewEncoder().String(strings.ReplaceAll(plainPod, "\n", "\r\n"))
		after, _ := saved.NewEncoder().String(strings.ReplaceAll(injectedPod, "\n", "\r\n"))
		if stdout, stderr, _ := pipeThrough(t, before, "inject", "-"); stdout != after || stderr != "pod \"café\" injected\n" {
			t.Errorf("%v: inject gave %q and %q", saved, stdout, stderr)
		}
		if got := mustPipe(t, after, "uninject", "-"); got != before {
			t.Errorf("%v: uninject gave %q", saved, got)
		}
	}
}

func TestInjectReadsFoldersAndURLs(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{"a.yaml": "\ufeff" + plainPod, "b/c.YML": plainPod, "README.md": "[", ".git/d.yaml": "["} {
		saveUnder(t, folder, name, text)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if page, found := map[string]string{"/pod": plainPod, "/page": "<!DOCTYPE html>"}[r.URL.Path]; found {
			_, _ = io.WriteString(w, page)
		} else {
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	if got, want := mustPipe(t, "", "inject", folder, server.URL+"/pod"), injectedPod+strings.Repeat("---\n"+injectedPod, 2); got != want {
		t.Errorf("got\n%s", got)
	}
	for path, want := range map[string]string{"/gone": "/gone: the server answered 404 Not Found", "/page": "this is a web page"} {
		if _, stderr, code := pipeThrough(t, "", "inject", server.URL+path+"?token=secret"); code != 1 ||
			!strings.Contains(stderr, want) || strings.Contains(stderr, "secret") {
			t.Errorf("%s: %d %s", path, code, stderr)
		}
	}
}

func TestInjectFlagsBecomeAnnotationsThatUninjectRemoves(t *testing.T) {
	for flags, want := range map[string]string{
		"--ingress":                        "linkerd.io/inject: ingress",
		"--registry mirror.example/l5d/":   "proxy-image: mirror.example/l5d/proxy",
		"--proxy-image a.example:5000/p:7": `proxy-version: "7"`,
		"-v edge-1":                        "proxy-version: edge-1",
		"--native-sidecar=false":           `proxy-enable-native-sidecar: "false"`,
		"--proxy-cpu 1 --proxy-memory 1Gi": "proxy-memory-request: 1Gi",
		"--wait-before-exit-seconds 5":     `config.alpha.linkerd.io/proxy-wait-before-exit-seconds: "5"`,

		"--skip-inbound-ports 25,80-90 --skip-inbound-ports 22": `skip-inbound-ports: "25,80-90,22"`,
	} {
		injected := mustPipe(t, plainPod, append([]string{"inject", "-"}, strings.Fields(flags)...)...)
		if !strings.Contains(injected, want+"\n") || mustPipe(t, injected, "uninject", "-") != plainPod {
			t.Errorf("%s gave\n%s", flags, injected)
		}
	}
	for _, flag := range sidecarFlags {
		// Only an annotation that exists can say what it accepts.
		_, stderr, code := pipeThrough(t, plainPod, "inject", "-", "--"+flag.name+"=a=b=[")
		if code != 1 || !strings.Contains(stderr, "--"+flag.name) || strings.Contains(stderr, "unknown") {
			t.Errorf("--%s: %d %s", flag.name, code, stderr)
		}
	}
}

func TestManualInjectWorksFromSavedManifests(t *testing.T) {
	const mutation = `apiVersion: legion.planet.com/v1alpha1
kind: PodMutation
metadata: {name: NAME}
spec:
  strategy: {append: true}
  template:
    spec:
      containers:
      - {name: linkerd-proxy, env: [{name: NAME, value: "yes"}]}
`
	folder := t.TempDir()
	installed := saveUnder(t, folder, "installed.yaml", strings.ReplaceAll(mutation, "NAME", "installed"))
	previewed := saveUnder(t, folder, "previewed.yaml", strings.ReplaceAll(mutation, "NAME", "previewed"))
	saved := saveUnder(t, folder, "install.yaml",
		mustPipe(t, "", "install", "--ignore-cluster", "-l", "mesh", "--proxy-uid", "3000", "--pod-mutation", installed))
	got := mustPipe(t, plainPod, "inject", "--manual", "--from-manifests", saved, "--pod-mutation", previewed, "-")
	for _, want := range []string{"linkerd.io/control-plane-ns: mesh\n", "runAsUser: 3000\n", "-----BEGIN CERTIFICATE-----\n",
		"name: installed\n", "name: previewed\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	if strings.Contains(got, "PRIVATE KEY") || strings.Count(got, "- name: linkerd-proxy\n    image:") != 1 {
		t.Errorf("got\n%s", got)
	}
}

func TestEditingCommandsFailClearly(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{"pod.yaml": plainPod, "broken.yaml": "a: 1\nb: [\n",
		"latin1.yaml": "\ufeffa: 1\nb: \xe9\n", "tabs.yaml": "a:\n\tb: 1\n", "empty/x.txt": ""} {
		saveUnder(t, folder, name, text)
	}
	t.Chdir(folder)
	for args, want := range map[string]string{
		"inject":                                             "name a file",
		"inject gone.yaml":                                   "gone.yaml: no such file",
		"inject empty":                                       "empty holds no .yaml",
		"inject pod.yaml broken.yaml":                        "broken.yaml: line 2: not valid YAML",
		"uninject pod.yaml broken.yaml":                      "broken.yaml: line 2: not valid YAML",
		"inject latin1.yaml":                                 "latin1.yaml: line 2 ",
		"inject -n Shop pod.yaml":                            `--namespace "Shop" is not a namespace`,
		"install --ignore-cluster -f tabs.yaml":              "indent with spaces",
		"install --ignore-cluster --pod-mutation tabs.yaml":  "indent with spaces",
		"inject --manual --pod-mutation tabs.yaml pod.yaml":  "indent with spaces",
		"inject -o xml pod.yaml":                             "use yaml or json",
		"inject --pod-mutation pod.yaml pod.yaml":            "add --manual",
		"inject --manual pod.yaml":                           "or from --from-manifests FILE: no kubeconfig",
		"inject --manual --ignore-cluster pod.yaml":          "needs the mesh's trust anchors",
		"inject --manual --from-manifests - -":               "only once",
		"inject --manual --from-manifests pod.yaml pod.yaml": "holds no control plane for namespace linkerd",
		"inject --manual --pod-mutation pod.yaml pod.yaml":   "pod.yaml: ",
		"profile web":                                        "choose where the routes come from",
		"profile --template web.shop":                        "not a Service's name",
		"profile --template --proto pod.yaml web":            "none of the others",
		"profile --open-api pod.yaml web":                    "pod.yaml: not an API description",
	} {
		if stdout, stderr, code := pipeThrough(t, "", strings.Fields(args)...); code != 1 || stdout != "" ||
			!strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want %q", args, code, stdout, stderr, want)
		}
	}
}

func TestProfileNeedsNoCluster(t *testing.T) {
	stdout, stderr, _ := pipeThrough(t, "service A { rpc B(C) returns (C); }", "profile", "--proto", "-", "-o", "json", "web")
	if !strings.Contains(stdout, `"name": "web.default.svc.cluster.local"`) || !strings.Contains(stdout, `"pathRegex": "/A/B"`) ||
		!strings.Contains(stderr, "--cluster-domain") {
		t.Errorf("got %s and %s", stdout, stderr)
	}
}

func TestALargeProfileNamesServerSideApply(t *testing.T) {
	for methods, advised := range map[int]bool{1: false, 3000: true} {
		var service strings.Builder
		for i := range methods {
			fmt.Fprintf(&service, "rpc Method%d(C) returns (C);", i)
		}
		_, stderr, code := pipeThrough(t, "service Warehouse {"+service.String()+"}", "profile", "--proto", "-", "web")
		if code != 0 || strings.Contains(stderr, "--server-side") != advised {
			t.Errorf("%d routes: status %d, and %s", methods, code, stderr)
		}
	}
}

func TestASavedSetupForAnotherNamespaceNamesIt(t *testing.T) {
	saved := mustPipe(t, "", "install", "setup", "--ignore-cluster", "-l", "mesh")
	stdout, stderr, code := pipeThrough(t, saved, "install", "control-plane", "--ignore-cluster", "--from-setup", "-")
	if code != 1 || stdout != "" || !strings.Contains(stderr, `is for namespace "mesh", not "linkerd"; pass -l mesh`) {
		t.Errorf("exit %d, stdout %q, stderr %q", code, stdout, stderr)
	}
}
