package stage_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// helm renders a chart as `helm template -f` does, with Helm's own loader, schema validation and engine.
func helm(t *testing.T, chartName, valuesFile string) result {
	t.Helper()
	chart := must(loader.Load("../../../charts/" + chartName))
	chart.Metadata.AppVersion = version.String()
	options := chartutil.ReleaseOptions{Name: "mesh", Namespace: "linkerd", IsInstall: true}
	all, err := chartutil.ToRenderValues(chart, must(chartutil.ReadValues([]byte(valuesFile))), options, nil)
	var files map[string]string
	if err == nil {
		files, err = engine.Render(chart, all)
	}
	if err != nil {
		return result{t: t, stderr: err.Error(), code: 1}
	}
	var list objects.List
	var notes string
	for name, text := range files {
		if strings.HasSuffix(name, "/NOTES.txt") {
			notes = text
			continue
		}
		list = append(list, must(objects.Decode([]byte("---\n"+text)))...)
	}
	return result{t: t, stdout: string(must(list.YAML())), stderr: notes}
}

// cli renders the same chart through the CLI. Helm's default CA mode is not the CLI's, so the setup stage is given Helm's.
func cli(t *testing.T, chartName, valuesFile string, flags ...string) result {
	t.Helper()
	args := map[string][]string{"setup": {"setup"}, "cni": {"cni"}, "control-plane": {"--webhook-ca", "controller"}}[chartName]
	return linkerd(t, slices.Concat([]string{"install"}, args, []string{"-f", write(t, valuesFile)}, flags)...)
}

func TestHelmRefusesWhatTheCLIRefuses(t *testing.T) {
	t.Parallel()
	root := newRoot("mesh")
	cert, key := fmt.Sprintf("%q", root.CertPEM()), fmt.Sprintf("%q", root.KeyPEM())
	const mutation = "podMutations: [{apiVersion: legion.planet.com/v1alpha1, kind: PodMutation, spec: %s}]"
	const ownPrometheus = "viz: true\nprometheus: "
	// Each row is a values file, then what both errors must name.
	for chartName, rows := range map[string][][2]string{
		"setup": {
			{"webhookTimeoutSeconds: 31", "webhookTimeoutSeconds"}, {`webhookTimeoutSeconds: "0"`, "webhookTimeoutSeconds"},
			{"excludeNamespaces: [Bad]", "excludeNamespaces"}, {"scope: all", "scope"}, {"scope: namespaces", "dataPlaneNamespaces"},
			{"{scope: lockdown, webhookCA: controller}", "lockdown"}, {"failClose: true", "failClose"},
			{"{scope: namespaces, dataPlaneNamespaces: [kube-system]}", "kube-system"},
		},
		"cni": {
			{"proxy: {ports: {admin: 4143}}", "proxy.ports"}, {"proxy: {uid: 0}", "proxy.uid"}, {"image: {name: 'a:1'}", "image.name"},
			{"proxyInit: {ignoreInboundPorts: 70000}", "ignoreInboundPorts"}, {"proxyInit: {redirectPorts: 1-2}", "redirectPorts"},
			{"destCNINetDir: net.d", "destCNINetDir"}, {"podLabels: {a: 'b c'}", "podLabels"},
			{"installerResources: {cpu: {limit: -1}}", "installerResources.cpu.limit"},
		},
		"control-plane": {
			{"clusterDomain: a..b", "clusterDomain"}, {"identityTrustDomain: " + strings.Repeat("a.", 127) + "a", "identityTrustDomain"},
			{"clusterNetworks: 10.0.0.0/33", "clusterNetworks"}, {"clusterNetworks: ''", "clusterNetworks"},
			{"clusterNetworks: []", "clusterNetworks"},
			{"clusterNetworks: [10.0.0.256/8]", "clusterNetworks"}, {"clusterNetworks: 'fd00:::/8'", "clusterNetworks"},
			{"clusterNetworks: 'fd00:1/8'", "clusterNetworks"}, {"clusterNetworks: '10.0.0.0/8,'", "clusterNetworks"},
			{"registry: 'https://example.com'", "registry"}, {"controller: {image: Not An Image}", "controller.image"},
			{"proxy: {image: {name: 'example.com/p:1'}}", "proxy.image.name"}, {"proxy: {image: {version: a/b}}", "proxy.image.version"},
			{"proxy: {image: {version: '1@sha256:abc'}}", "proxy.image.version"}, {"imagePullPolicy: Often", "imagePullPolicy"},
			{"controller: {nodeSelector: {'a b': c}}", "controller.nodeSelector"},
			{"controller: {podLabels: {a: -b}}", "controller.podLabels"},
			{"controller: {podAnnotations: {a/b/c: d}}", "controller.podAnnotations"},
			{"controller: {replicas: 101}", "controller.replicas"},
			{"controller: {uid: 0}", "controller.uid"}, {"controller: {drainDelay: 20s}", "controller.drainDelay"},
			{"controller: {drainDelay: 5}", "controller.drainDelay"}, {"controller: {drainDelay: 1.2.3s}", "controller.drainDelay"},
			{"resources: {identity: {memory: {limit: 39Mi}}}", "resources.identity"},
			{"resources: {web: {cpu: {limit: 0.001}}}", "resources.web"},
			{"identity: {issuanceLifetime: 9999ms}", "identity.issuanceLifetime"},
			{"webhook: {servingLifetime: 9s}", "webhook.servingLifetime"},
			{"webhook: {caLifetime: 71h59m}", "webhook.caLifetime"}, {"webhook: {port: 9990}", "webhook.port"},
			{"{viz: true, webhook: {port: " + strconv.Itoa(names.APIMeshPort) + "}}", "webhook.port"},
			{"webhook: {clientNames: [a]}", "webhook.clientNames"},
			{"webhook: {clientCA: junk}", "webhook.clientCA"}, {"webhook: {clientCA: " + key + "}", "webhook.clientCA"},
			{`webhook: {clientCA: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"}`, "certificate"},
			{"identity: {trustAnchorsPEM: " + cert + "}", "needs an issuer"},
			{"identity: {externalIssuer: true, externalCA: true, trustAnchorsPEM: " + cert + "}", "identity.trustAnchorsPEM"},
			{"prometheus: {url: 'http://p'}", "prometheus.url"}, {ownPrometheus + "{url: 'p:9090'}", "prometheus.url"},
			{ownPrometheus + "{url: 'http://u:pw@p'}", "prometheus.url"}, {ownPrometheus + "{url: 'http://p/?t=1'}", "prometheus.url"},
			{"prometheus: {secret: s}", "prometheus.secret"}, {"prometheus: {scrapeNetworks: 10.0.0.0/8}", "prometheus.scrapeNetworks"},
			{ownPrometheus + "{url: 'http://p', alertmanagers: ['a:1']}", "prometheus.alertmanagers"},
			{ownPrometheus + "{url: 'http://p', clients: [a.b]}", "prometheus.clients"},
			{ownPrometheus + "{clients: [a.b, c]}", "prometheus.clients"},
			{"prometheus: {alertmanagers: [a]}", "prometheus.alertmanagers"},
			{"{tap: true, webhook: {port: " + strconv.Itoa(names.TapLocalPort) + "}}", "webhook.port"},
			{"{tap: true, tapServer: {portForward: headers}}", "tapServer.portForward"},
			{"tapServer: {redactHeaders: ['a b']}", "tapServer.redactHeaders"},
			{"proxy: {tracing: {enabled: true}}", "proxy.tracing.collector.endpoint"},
			{"proxy: {tracing: {collector: {endpoint: 'http://c:4317'}}}", "proxy.tracing.collector.endpoint"},
			{"proxy: {tracing: {enabled: true, collector: {endpoint: 'c.t:4317'}}}", "proxy.tracing.collector.meshIdentity"},
			{`proxy: {tracing: {enabled: true, collector: {endpoint: '127.0.0.1:4317'}, labels: {a: "b\nc=d"}}}`, "one line"},
			{"prometheus: {scrapeInterval: 31s}", "prometheus.scrapeInterval"},
			{"prometheus: {retention: 59s}", "prometheus.retention"}, {"prometheus: {retention: 1m500ms}", "prometheus.retention"},
			{"prometheus: {retention: 1.5d}", "prometheus.retention"}, {"prometheus: {retention: 101y}", "prometheus.retention"},
			{"certManager: {identityIssuerRef: {name: A B}}", "certManager.identityIssuerRef.name"},
			{"certManager: {identityIssuerRef: {kind: ClusterIssuer}}", "needs a name"},
			{"certManager: {identityIssuerRef: {name: a, kind: clusterissuer}}", "certManager.identityIssuerRef.kind"},
			{"certManager: {webhookIssuerRef: {name: a}}", "CA mode cert-manager"},
			{"{certManager: {identityIssuerRef: {name: a}}, identity: {externalIssuer: true}}", "exclude each other"},
			{"proxy: {ports: {admin: '4143'}}", "proxy.ports"}, {"proxy: {uid: '0'}", "proxy.uid"}, {"proxy: {uid: '010'}", "uid"},
			{"proxy: {opaquePorts: 0}", "proxy.opaquePorts"}, {"proxy: {opaquePorts: [9-8]}", "proxy.opaquePorts"},
			{"proxyInit: {ipv6: true, skipSubnets: 10.1.0.0/16}", "proxyInit.skipSubnets"},
			{"proxy: {opaquePorts: mysql}", "proxy.opaquePorts"}, {"proxyInit: {skipSubnets: 'fd00::/8'}", "proxyInit.skipSubnets"},
			{"proxy: {resources: {memory: {limit: 64}}}", "proxy.resources.memory"},
			{"proxy: {resources: {cpu: {request: 2, limit: 1500m}}}", "proxy.resources"},
			{"proxy: {logLevel: verbose}", "proxy.logLevel"}, {"proxy: {logLevel: ''}", "proxy.logLevel"},
			{"proxy: {allowedEnv: [IDENTITY_DIR]}", "proxy.allowedEnv"},
			{"proxy: {additionalEnv: [{name: 'a b'}]}", "proxy.additionalEnv[0]"},
			{"proxy: {additionalEnv: [{name: A, valueFrom: {}}]}", "proxy.additionalEnv[0]"},
			{"proxy: {additionalEnv: [{name: A, value: b, valueFrom: {secretKeyRef: {name: s, key: k}}}]}", "proxy.additionalEnv[0]"},
			{"proxy: {additionalEnv: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.x}}}]}", "proxy.additionalEnv[0]"},
			{"proxy: {additionalEnv: [{name: LINKERD2_PROXY_OUTBOUND_CONNECT_TIMEOUT, value: 1m30s}]}", "OUTBOUND_CONNECT_TIMEOUT"},
			{"proxy: {additionalEnv: [{name: LINKERD2_PROXY_INGRESS_MODE, value: 'yes'}]}", "INGRESS_MODE"},
			{"proxy: {additionalEnv: [{name: LINKERD2_PROXY_CORES, value: '0'}]}", "CORES"},
			{"proxy: {additionalEnv: [{name: LINKERD2_PROXY_MAX_IDLE_CONNS_PER_ENDPOINT, value: many}]}", "PER_ENDPOINT"},
			{"podMutations: [{kind: Pod}]", "podMutations[0]"}, {fmt.Sprintf(mutation, "{}"), "podMutations[0]"},
			{fmt.Sprintf(mutation, "{template: {}, selector: {}}"), "podMutations[0]"},
		},
	} {
		for _, row := range rows {
			t.Run(chartName+" "+row[1], func(t *testing.T) {
				for name, got := range map[string]result{"Helm": helm(t, chartName, row[0]), "the CLI": cli(t, chartName, row[0])} {
					if got.code == 0 || !strings.Contains(got.stderr, row[1]) || strings.Contains(got.stderr, "BEGIN") {
						t.Errorf("%.100s: %s exits with %d: %s", row[0], name, got.code, got.stderr)
					}
				}
			})
		}
	}
}

// These are values to Helm and flags to the CLI.
func TestHelmRefusesTheSameKeysAndNamespaces(t *testing.T) {
	t.Parallel()
	root, other := newRoot("mesh"), newRoot("other")
	issuer := must(root.NewIssuer("issuer", time.Now()))
	own := func(crt, key []byte) (string, []string) {
		return fmt.Sprintf("pki: {trustAnchors: %q, issuer: {crt: %q, key: %q}}\n", root.CertPEM(), crt, key), []string{
			"--identity-trust-anchors-file", write(t, root.CertPEM()),
			"--identity-issuer-certificate-file", write(t, crt), "--identity-issuer-key-file", write(t, key),
		}
	}
	both := func(want, chartName, valuesFile string, flags ...string) {
		t.Helper()
		helm(t, chartName, valuesFile).fails(want)
		cli(t, chartName, "", flags...).fails(want)
	}
	good, goodFlags := own(issuer.CertPEM(), issuer.KeyPEM())
	helm(t, "control-plane", good).ok()
	both("exclude each other", "control-plane", good+"identity: {externalIssuer: true}", append(goodFlags, "--identity-external-issuer")...)
	bad, flags := own(issuer.CertPEM(), other.KeyPEM())
	both("match", "control-plane", bad, flags...)
	bad, flags = own(issuer.CertPEM(), nil)
	both("no unencrypted PEM private key", "control-plane", bad, flags...)
	both("needs an issuer", "control-plane", fmt.Sprintf("pki: {trustAnchors: %q}", root.CertPEM()), goodFlags[:2]...)
	shared := strings.Replace(good, "{", fmt.Sprintf("{webhookCA: {crt: %q, key: %q}, ", root.CertPEM(), root.KeyPEM()), 1)
	caFlags := []string{"--ca-cert-file", write(t, root.CertPEM()), "--ca-key-file", write(t, root.KeyPEM())}
	both("a CA of its own", "control-plane", shared+"webhookCA: generated",
		slices.Concat(goodFlags, caFlags, []string{"--webhook-ca=generated"})...)
	both("not apply", "setup", fmt.Sprintf("pki: {caBundle: %q}", root.CertPEM()), append(caFlags, "--webhook-ca=controller")...)
	both("belongs to Kubernetes", "setup", "namespace: kube-system", "-l", "kube-system")
	both("is shared", "cni", "namespace: default", "--cni-namespace", "default")
}

func TestHelmAndTheCLIReadEverySpellingAlike(t *testing.T) {
	t.Parallel()
	for _, spellings := range [][2]string{
		{"{proxyInit: {ignoreOutboundPorts: 443}, proxy: {resources: {cpu: {limit: 1, request: 0.5}, memory: {limit: 1073741824}}}}",
			"{proxyInit: {ignoreOutboundPorts: '443'}, proxy: {resources: {cpu: {limit: '1', request: '0.5'}, " +
				"memory: {limit: '1073741824'}}}}"},
		{"{proxy: {uid: '2000000000', gid: '-1', opaquePorts: [25, 80-90]}, clusterNetworks: [10.0.0.0/8, 'fd00::/8', " +
			"'::ffff:1.2.3.4/128']}",
			"{proxy: {uid: 2000000000, opaquePorts: '25,80-90'}, clusterNetworks: '10.0.0.0/8,fd00::/8,::ffff:1.2.3.4/128'}"},
		{"{proxy: {opaquePorts: [], ports: {admin: '5191'}}, controller: {drainDelay: 0, replicas: '2'}, " +
			"webhook: {port: '9443', caLifetime: 72h}}",
			"{proxy: {opaquePorts: '', ports: {admin: 5191}}, controller: {drainDelay: '0', replicas: 2}, webhook: {port: 9443, " +
				"caLifetime: 72h}}"},
	} {
		want := cli(t, "control-plane", spellings[1]).mesh()
		for _, text := range spellings {
			release := helm(t, "control-plane", text)
			for name, got := range map[string]result{"Helm": release, "the CLI": cli(t, "control-plane", text)} {
				if diff := cmp.Diff(want, got.mesh()); diff != "" {
					t.Errorf("%s reads %s differently:\n%s", name, text, diff)
				}
			}
			// check renders a release again from its record, and must arrive at the same pods.
			record := must(stored.ControlPlane(t.Context(), stored.Manifests(release.objects()), "linkerd"))
			expected := must(render.ExpectedControlPlane(helm(t, "setup", "").record(), record))
			for _, name := range []string{"linkerd-destination", "linkerd-identity", "linkerd-proxy-injector"} {
				if diff := cmp.Diff(expected.Find("Deployment", name), release.objects().Find("Deployment", name)); diff != "" {
					t.Errorf("with %s, Helm's %s differs from its record:\n%s", text, name, diff)
				}
			}
		}
	}
	const plugin = "proxyInit: {ignoreInboundPorts: [25, 80-90], redirectPorts: 8080}\nproxy: {uid: '7'}"
	daemonSet := func(r result) any { return r.objects().Find("DaemonSet", "linkerd-cni") }
	if diff := cmp.Diff(daemonSet(cli(t, "cni", plugin)), daemonSet(helm(t, "cni", plugin))); diff != "" {
		t.Errorf("the CNI stage differs:\n%s", diff)
	}
}

func TestHelmAcceptsWhatTheCLIAccepts(t *testing.T) {
	t.Parallel()
	digest := "@sha256:" + strings.Repeat("a", 64)
	text := fmt.Sprintf(`viz: true
registry: example.com:5000/a_b/c
clusterNetworks: " 10.0.0.0/8 , 2001:db8:0:0:0:0:0:0/32,::/0"
controller: {image: "[::1]:5000/c%s", drainDelay: 19.5s, podLabels: {example.com/A: ""}, podAnnotations: {a: "b c"}}
prometheus: {url: "https://[::1]:9090/base", secret: s, scrapeNetworks: [10.0.0.0/8], retention: 1h30m}
resources: {identity: {memory: {request: 1024Mi, limit: 1Gi}, cpu: {request: 1e-1, limit: 100m}}}
webhook: {clientCA: %q, clientNames: [a]}
podMutations: [{apiVersion: legion.planet.com/v1alpha1, kind: PodMutation, spec: {strategy: {append: true}, template: {}}}]
proxy:
  image: {version: "1%[1]s"}
  logLevel: "warn, linkerd=debug,[{headers}]=off,linkerd_app"
  opaquePorts: "1 - 2,,65535"
  resources: {memory: {limit: 6Mi}}
  allowedEnv: [LINKERD2_PROXY_LOG]
  additionalEnv:
  - {name: A}
  - {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}
  - {name: LINKERD2_PROXY_CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
  - {name: LINKERD2_PROXY_OUTBOUND_CONNECT_TIMEOUT, value: 90s}
  - {name: LINKERD2_PROXY_INBOUND_CONNECT_TIMEOUT, value: $(B)}
`, digest, newRoot("API server").CertPEM())
	if diff := cmp.Diff(cli(t, "control-plane", text).mesh(), helm(t, "control-plane", text).mesh()); diff != "" {
		t.Error(diff)
	}
}

func TestExplainDescribesAHelmRelease(t *testing.T) {
	t.Parallel()
	// Helm adds the key global to a chart that is a dependency of another.
	release := helm(t, "setup", "{scope: namespaces, dataPlaneNamespaces: [shop], global: {}}").then(helm(t, "control-plane", "global: {}"))
	release.upgrade().fails("helm upgrade")
	if table := release.upgrade("--explain").ok(); !strings.Contains(table, "shop") || strings.Contains(table, "all but") {
		t.Errorf("the table is not of the release's scope:\n%s", table)
	}
}
