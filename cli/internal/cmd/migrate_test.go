package cmd

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/console"
)

func migrateValues(t *testing.T, input string, flags ...string) (stdout, stderr string, code int) {
	t.Helper()
	return pipeThrough(t, input, append([]string{"migrate", "values", "-"}, flags...)...)
}

func upstreamPage(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/coming-from-upstream.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestMigrateExampleOfTheManual(t *testing.T) {
	page := upstreamPage(t)
	files := map[string]string{"upstream.yaml": console.Blocks(page, "Converting your values", "yaml")[0]}
	steps := console.Steps(page)
	if len(steps) != 3 {
		t.Fatalf("the page has %d commands", len(steps))
	}
	for _, step := range steps {
		command, target, _ := strings.Cut(step.Command, " > ")
		args := strings.Fields(command)
		shown := files[args[1]]
		if args[0] == "linkerd" {
			for i, arg := range args {
				if text, ok := files[arg]; ok {
					args[i] = saveUnder(t, t.TempDir(), arg, text)
				}
			}
			var code int
			if files[target], shown, code = pipeThrough(t, "", args[1:]...); code != 0 {
				t.Fatalf("%s: %s", step.Command, shown)
			}
		}
		if !console.Shows(step.Shown, shown) {
			t.Errorf("%s prints:\n%s", step.Command, shown)
		}
	}
	if !strings.Contains(files["linkerd.yaml"], "replicas: 3") {
		t.Error("the install does not have three replicas")
	}
}

func TestMigrateTableOfCommandsNamesOurs(t *testing.T) {
	root := newRoot(&env{})
	root.InitDefaultCompletionCmd()
	for _, match := range regexp.MustCompile("`linkerd ([^`]+)`").FindAllStringSubmatch(upstreamPage(t), -1) {
		cmd, rest, err := root.Find(strings.Fields(match[1]))
		if err != nil {
			t.Fatalf("%s: %v", match[0], err)
		}
		for _, word := range rest {
			if cmd.Flags().Lookup(strings.TrimPrefix(word, "--")) == nil {
				t.Errorf("%s: there is no %s", match[0], word)
			}
		}
	}
}

func TestMigrateConverts(t *testing.T) {
	const both = "{webhookFailurePolicy: Fail, highAvailability: true, controllerReplicas: 2}"
	for name, c := range map[string]struct{ flags, input, want string }{
		"helm's output": {"", "USER-SUPPLIED VALUES:\ncontrollerUID: 7\n", "{controller: {uid: 7}}"},
		"spellings": {"", "{controllerLogFormat: plain, controllerLogLevel: trace, disableIPv6: no, webhookFailurePolicy: Ignore}",
			"{controller: {logFormat: text, logLevel: debug}, proxyInit: {ipv6: true}, failClosed: false}"},
		"text that looks like a number": {"", "podLabels: {version: 1.10}", `controller: {podLabels: {version: "1.10"}}`},
		"empty lists of ports": {"", `{proxy: {opaquePorts: "", shutdownGracePeriod: ""}, proxyInit: {ignoreInboundPorts: null}}`,
			`{proxy: {opaquePorts: ""}, proxyInit: {ignoreInboundPorts: ""}}`},
		"a removed default": {"", "nodeSelector: {kubernetes.io/os: null}", "controller: {nodeSelector: {kubernetes.io/os: null}}"},
		"variables": {"", `proxy: {cores: 2, runtime: {workers: {maximum: 8}}, control: {streams: {idleTimeout: 5m}},
  additionalEnv: [{name: LINKERD2_PROXY_CORES_MIN, value: "1"}], experimentalEnv: [{name: A, value: b}]}`,
			`proxy: {additionalEnv: [{name: LINKERD2_PROXY_CORES, value: "2"}, {name: LINKERD2_PROXY_CORES_MIN, value: "1"}, {name: A, value: b}]}`},
		"anchors beside an external CA": {"", "{identityTrustAnchorsPEM: unused, identity: {externalCA: true, issuer: {scheme: kubernetes.io/tls}}}",
			"identity: {externalCA: true, externalIssuer: true}"},
		"2.14": {"--from stable-2.14", "proxyInit: {iptablesMode: nft}",
			"{proxyInit: {iptablesMode: nft}, proxy: {nativeSidecar: false, outboundTransportMode: transparent}}"},
		"the setup chart":         {"--stage setup", both, "{failClosed: true, highAvailability: true}"},
		"the control-plane chart": {"--stage control-plane", both, "{highAvailability: true, controller: {replicas: 2}}"},
		"the CNI chart": {"--stage cni --from stable-2.14", "{inboundProxyPort: 5143, tolerations: [], resources: {cpu: {limit: 1}}}",
			`{proxy: {ports: {inbound: 5143}}, tolerations: [], installerResources: {cpu: {limit: "1"}}, proxyInit: {iptablesMode: legacy}}`},
	} {
		t.Run(name, func(t *testing.T) {
			stdout, stderr, code := migrateValues(t, c.input, strings.Fields(c.flags)...)
			var got, want any
			if yaml.Unmarshal([]byte(stdout), &got) != nil || yaml.Unmarshal([]byte(c.want), &want) != nil || code != 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("exit %d:\n%s%s", code, stdout, stderr)
			}
		})
	}
}

func TestMigrateMakesLossesStandOut(t *testing.T) {
	for _, c := range []struct {
		input, want string
		code        int
	}{
		{"proxy: {requireIdentityOnInboundPorts: 8080}", "\nWEAKENS SECURITY: proxy.requireIdentityOnInboundPorts", 1},
		{"policyController: {probeNetworks: [10.0.0.0/8]}", "\nWEAKENS SECURITY: policyController.probeNetworks", 1},
		{"policyController: {probeNetworks: []}", "\nWEAKENS SECURITY: policyController.probeNetworks", 1},
		{"policyController: {probeNetworks: [0.0.0.0/0]}", "1 not needed, 0 unsupported", 0},
		{"identity: {serviceAccountTokenProjection: false}", "\nCAN CUT TRAFFIC: identity.serviceAccountTokenProjection", 0},
		{"{enablePprof: true, proxy: {colour: red}, proxy.uid: 7}", "0 mapped, 0 not needed, 3 unsupported", 0},
		{"", "there are no values", 1},
		{"USER-SUPPLIED VALUES:\nnull\n", "there are no values", 1},
		{"COMPUTED VALUES:\r\n", "there are no values", 1},
		{"proxy:\n\u00a0\u00a0defaultInboundPolicy: deny\n", "line 2: replace the no-break spaces", 1},
		{"proxy:\n  logLevel: warn\n  defaultInboundPolicy\u00a0: deny\n", "line 3: replace the no-break spaces", 1},
		{"podAnnotations: {note: \"a\u00a0b\"}", "1 mapped", 0},
		{"proxy: deny", "\nREFUSED: proxy: want a mapping", 1},
		{"identityResources: {cpu: {request: 2, limit: 1}}", "install would refuse the result: resources.identity", 1},
		{"linkerd-control-plane: {controllerReplicas: 3}", "with their keys at the top level", 1},
		{"{destCNINetDir: /etc/cni, podLabels: {}}", "add --stage cni", 1},
	} {
		if _, stderr, code := migrateValues(t, c.input); code != c.code || !strings.Contains(stderr, c.want) {
			t.Errorf("%s exits with %d:\n%s", c.input, code, stderr)
		}
	}
}

func TestMigrateNeverTurnsAMisspeltPolicyIntoTheDefault(t *testing.T) {
	converted, stderr, code := migrateValues(t, "proxy: {defaultInboundPolicy: Deny}")
	if code != 1 || !strings.Contains(stderr, "\nREFUSED: proxy.defaultInboundPolicy") {
		t.Errorf("exit %d:\n%s", code, stderr)
	}
	if _, _, code := pipeThrough(t, converted, "install", "--ignore-cluster", "-f", "-"); code == 0 {
		t.Errorf("install accepts:\n%s", converted)
	}
}

func TestMigrateKeepsTheAnchorAndPrintsNoKey(t *testing.T) {
	root, err := pki.NewRoot("root", time.Now(), pki.TenYears)
	if err != nil {
		t.Fatal(err)
	}
	anchor, _ := json.Marshal(string(pki.EncodeCerts(root.Cert)))
	converted, stderr, code := migrateValues(t,
		"{identityTrustAnchorsPEM: "+string(anchor)+", identity: {issuer: {tls: {keyPEM: hunter2}}}, proxyInjector: {keyPEM: hunter2}}")
	if code != 0 || strings.Contains(converted+stderr, "hunter2") || !strings.Contains(stderr, "also needs your issuer") {
		t.Errorf("exit %d:\n%s%s", code, converted, stderr)
	}
	_, stderr, code = pipeThrough(t, converted, "install", "--ignore-cluster", "-f", "-")
	if code == 0 || !strings.Contains(stderr, "--identity-issuer-key-file") {
		t.Errorf("without the issuer, install exits with %d: %s", code, stderr)
	}
}

func TestMigrateShowsNoMisplacedSecret(t *testing.T) {
	for _, input := range []string{
		"controllerReplicas: hunter2",
		"identityTrustAnchorsPEM: hunter2",
		"proxy: {additionalEnv: [{name: LINKERD2_PROXY_CORES, value: hunter2}]}",
		"proxy: {additionalEnv: [{name: TOKEN, value: hunter2}]}",
		"proxy: {logLevel: 'hunter2=[['}",
		"{cniEnabled: false, " + strings.Repeat("hunter2", 9) + "=: x}",
		"identity:\n  issuer:\n    tls:\n      keyPEM: |\n      hunter2\n      hunter2\n",
		"controllerReplicas: !!int hunter2",
		"controllerReplicas: *hunter2",
		"hunter2",
	} {
		if _, stderr, _ := migrateValues(t, input); stderr == "" || strings.Contains(stderr, "hunter2") {
			t.Errorf("%s:\n%s", input, stderr)
		}
	}
}

func TestInstallNamesTheCounterpartOfAnUpstreamKey(t *testing.T) {
	for _, c := range [][3]string{
		{"control-plane", "identity.issuer.clockSkewAllowance=1s", "use identity.clockSkewAllowance"},
		{"control-plane", "destinationResources.ephemeral-storage.limit=1Gi", "use resources.destination.ephemeralStorage"},
		{"control-plane", "proxy.runtime.workers.maximum=2", "use LINKERD2_PROXY_CORES_MAX in proxy.additionalEnv"},
		{"setup", "proxyInjector.timeoutSeconds=5", "use webhookTimeoutSeconds"},
		{"setup", "egress.globalEgressNetworkNamespace=x", "weakens security"},
		{"cni", "proxyUID=7", "use proxy.uid"},
	} {
		if _, stderr, code := pipeThrough(t, "", "install", c[0], "--ignore-cluster", "--set", c[1]); code == 0 || !strings.Contains(stderr, c[2]) {
			t.Errorf("%s: %s", c[1], stderr)
		}
	}
}
