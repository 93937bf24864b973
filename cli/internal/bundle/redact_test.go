package bundle

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/pki"
)

// Every secret here contains "hush".
const manifests = `
kind: Pod
metadata:
  name: web
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"env":"hush"}'
    kapp.k14s.io/original: hush
    config.linkerd.io/env-tracing-token: hush-from-annotation
    config.linkerd.io/proxy-additional-env: '[{"name":"API_KEY","value":"hush-from-list"}]'
    config.linkerd.io/proxy-cpu-limit: 750m
spec:
  initContainers:
  - name: linkerd-proxy
    args: [--kept-argument]
    env: [{name: LINKERD2_PROXY_LOG, value: kept-level}, {name: LINKERD2_PROXY_TRACING_TOKEN, value: hush}, {name: OTHER, value: hush}]
  containers:
  - name: app
    command: [app, hush]
    env: [{name: DATABASE, value: hush}, {name: DB_PASSWORD, value: hush-from-env}]
    readinessProbe: {httpGet: {port: 1, path: "/kept-path?a=hush", httpHeaders: [{name: X-Pass, value: hush}]}}
    lifecycle: {preStop: {exec: {command: [hush]}}}
  volumes: [{name: v, csi: {volumeAttributes: {a: hush}}}]
status: {containerStatuses: [{name: app, state: {waiting: {reason: RunContainerError, message: hush}},
  lastState: {terminated: {exitCode: 1, message: hush}}}]}
---
kind: Event
message: "probe failed with hush-from-env"
---
{kind: Event, type: Warning, involvedObject: {name: web, fieldPath: "spec.containers{app}"}, message: "timed out: redis-cli -a hush"}
---
{kind: Event, type: Warning, involvedObject: {name: web, fieldPath: "spec.initContainers{linkerd-proxy}"}, message: kept-proxy-event}
---
{kind: Event, type: Warning, involvedObject: {name: identity, fieldPath: "spec.containers{identity}"}, message: kept-own-event}
---
{kind: Pod, metadata: {name: identity, labels: {linkerd.io/control-plane-component: identity}}}
---
kind: HTTPRoute
spec:
  rules:
  - matches:
    - path: {value: /kept-route}
      headers: [{name: x-kept-header, value: hush}, {value: hush}, {name: a, type: RegularExpression, value: '(hush-\d+'}]
      queryParams: [{name: LINKERD2_PROXY_LOG, value: hush}]
    filters: [{requestHeaderModifier: {set: [{name: a, value: hush}], add: [{value: hush}]}}]
status: {conditions: [{message: 'Invalid value: "(hush-\\d+": missing closing )'}]}
---
{kind: GRPCRoute, spec: {rules: [{matches: [{headers: [{value: hush}]}]}]}}
---
{kind: ConfigMap, metadata: {name: linkerd-policy-state, labels: {linkerd.io/stage: control-plane}}, data: {guarded: kept-namespace}}
---
kind: ConfigMap
metadata: {name: a-guest}
data: {a: "b: hush"}
binaryData: {c: hush}
---
kind: ConfigMap
metadata: {name: linkerd-config, labels: {linkerd.io/stage: control-plane}}
data:
  config.json: '{"prometheus": {"url": "https://me:hush&hush@kept-host"}, "podAnnotations": {"a": "hush"}, "proxy": {"env": {"a": "hush"}}}'
  mutation.yaml: "spec: {template: {spec: {containers: [{name: a, env: [{name: A, value: hush}]}]}}}"
  broken.json: '{"hush'
`

func TestNoSecretSurvives(t *testing.T) {
	ca, err := pki.NewRoot("ca", time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	key, encode := string(ca.KeyPEM()), func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	list, err := objects.Decode(fmt.Appendf(nil, "%s---\nkind: Secret\ndata: {tls.crt: %s, password: %s, other: %s}",
		manifests, encode(string(ca.CertPEM())+key), encode("hush-from-secret"), encode("hush")))
	if err != nil {
		t.Fatal(err)
	}
	_, headless, _ := strings.Cut(key, "\n")
	c := &collector{lists: map[string]objects.List{"objects": list}, texts: map[string]string{
		"known": "hush-from-env hush-from-annotation hush-from-list hush-from-secret kept-line",
		"tokens": `eyJhbGciOiJSUzI1NiJ9.hush.hush Authorization: Bearer hush-hush ` +
			`GET /?token=hush&sig=hush&key=hush&kept-query {"password":"hush"} --api-key="hush"`,
		"keys":    key + fmt.Sprintf("%q", key) + ", " + key[:100],
		"cut":     headless,
		"encoded": encode(key) + " " + encode("a"+key) + " " + encode("ab"+key),
	}}
	files, err := c.redacted()
	if err != nil {
		t.Fatal(err)
	}
	all := fmt.Sprint(files)
	for _, secret := range []string{"hush", encode("hush"), headless[:40], "PRIVATE KEY"} {
		if strings.Contains(all, secret) {
			t.Errorf("%q survives in:\n%s", secret, all)
		}
	}
	if got := files["encoded"]; got != "REDACTED REDACTED REDACTED" {
		t.Errorf("keys in base64 became %s", got)
	}
	certificate := strings.Split(string(ca.CertPEM()), "\n")[1]
	for _, kept := range []string{"750m", "--kept-argument", "kept-level", "DB_PASSWORD", "probe failed", "@kept-host", "kept-line",
		"kept-query", "kept-path", "kept-proxy-event", "kept-own-event",
		"/kept-route", "x-kept-header", "kept-namespace", certificate} {
		if !strings.Contains(all, kept) {
			t.Errorf("%q is lost from:\n%s", kept, all)
		}
	}
}

func TestALongLogKeepsItsEnd(t *testing.T) {
	line := strings.Repeat("a", 600) + "\n"
	kept, lost := newest([]byte(strings.Repeat(line, 4000) + "the crash\n"))
	if !strings.HasPrefix(kept, line) || !strings.HasSuffix(kept, "the crash\n") || len(kept) > maxLogBytes || lost == "" {
		t.Errorf("kept %d bytes that end in %q, and lost %q", len(kept), kept[len(kept)-10:], lost)
	}
}
