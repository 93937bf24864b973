package stage_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	setupstage "example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/scrape"
)

func productionValues() string { return string(must(os.ReadFile("../../../examples/production.yaml"))) }

func TestProductionValuesAreKeptByUpgradeAndReadAlikeByHelm(t *testing.T) {
	t.Parallel()
	installed := cli(t, "control-plane", productionValues())
	for name, other := range map[string]result{"upgrade": installed.upgrade(), "Helm": helm(t, "control-plane", productionValues())} {
		list := other.objects()
		for _, want := range installed.objects() {
			if slices.Contains([]string{"Deployment", "PodDisruptionBudget", "NetworkPolicy", "PodMonitor"}, want.GetKind()) &&
				want.GetName() != "linkerd-profiles" {
				if diff := cmp.Diff(want, list.Find(want.GetKind(), want.GetName())); diff != "" {
					t.Errorf("%s changes %s:\n%s", name, objects.Describe(want), diff)
				}
			}
		}
		if diff := cmp.Diff(installed.mesh(), other.mesh()); diff != "" {
			t.Errorf("%s changes the settings:\n%s", name, diff)
		}
	}

	list := installed.objects()
	deployment := must(objects.As[appsv1.Deployment](list.Find("Deployment", "linkerd-identity")))
	pod := deployment.Spec.Template.Spec
	budget := must(objects.As[policyv1.PodDisruptionBudget](list.Find("PodDisruptionBudget", "linkerd-identity")))
	got := fmt.Sprint(deployment.Spec.Strategy.RollingUpdate.MaxSurge, " ", deployment.Spec.Strategy.RollingUpdate.MaxUnavailable, " ",
		budget.Spec.MaxUnavailable, " ", pod.TopologySpreadConstraints[0].TopologyKey, " ",
		pod.TopologySpreadConstraints[0].LabelSelector.MatchLabels[names.LabelComponent], " ",
		pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey, " ",
		pod.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Weight)
	if want := "25% 1 33% topology.kubernetes.io/zone identity kubernetes.io/hostname 50"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAffinityTermsSelectEachComponentsOwnReplicas(t *testing.T) {
	t.Parallel()
	const text = `runtimeClassName: gvisor
highAvailability: true
enablePodDisruptionBudget: false
controller:
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {app: cache}}}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, podAffinityTerm: {topologyKey: rack}}]
`
	for _, list := range []objects.List{cli(t, "control-plane", text).objects(), helm(t, "control-plane", text).objects()} {
		for _, deployment := range ofKind[appsv1.Deployment](list, "Deployment") {
			pod := deployment.Spec.Template
			apart := pod.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
			if len(apart) != 2 || apart[0].PodAffinityTerm.LabelSelector.MatchLabels[names.LabelComponent] != pod.Labels[names.LabelComponent] ||
				pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels["app"] != "cache" ||
				*pod.Spec.RuntimeClassName != "gvisor" {
				t.Errorf("%s has %s", deployment.Name, pod.Spec.Affinity)
			}
		}
		if budgets := ofKind[policyv1.PodDisruptionBudget](list, "PodDisruptionBudget"); len(budgets) > 0 {
			t.Errorf("there are %d disruption budgets", len(budgets))
		}
	}
}

// With a replica on every node, the new one has nowhere to start until an old one stops.
func TestARequiredAntiAffinityLetsARolloutStopOneReplica(t *testing.T) {
	t.Parallel()
	const text = `highAvailability: true
controller:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]
`
	for _, list := range []objects.List{cli(t, "control-plane", text).objects(), helm(t, "control-plane", text).objects()} {
		deployment := must(objects.As[appsv1.Deployment](list.Find("Deployment", "linkerd-identity")))
		if got := deployment.Spec.Strategy.RollingUpdate.MaxUnavailable.String(); got != "1" {
			t.Errorf("maxUnavailable is %s", got)
		}
	}
}

// An object that fails here needs its metadata from plane.metadata or setup.metadata.
func TestEveryObjectHasTheCommonLabelsAndAnnotations(t *testing.T) {
	t.Parallel()
	const note = "a: {{ b }} 'c' \"d\"\n# e"
	file := write(t, fmt.Sprintf("{commonLabels: {example.com/team: 'true'}, commonAnnotations: {note: %q}}", note))
	const all = "networkPolicy.enabled=true,podMonitor.enabled=true"
	for _, args := range [][]string{
		{"--viz", "--ha", "--set", all},
		{"--viz", "--webhook-ca=controller", "--data-plane-namespaces=shop"},
		{"--viz", "--webhook-ca=cert-manager"},
		{"setup", "--data-plane-namespaces=", "--control-plane-namespaces="},
	} {
		for _, object := range linkerd(t, slices.Concat([]string{"install"}, args, []string{"-f", file})...).objects() {
			has := object.GetLabels()["example.com/team"] == "true" && object.GetAnnotations()["note"] == note
			if has == (object.GetLabels()[names.LabelStage] == string(names.StageShared)) {
				t.Errorf("with %q, %s has %v and %v", args, objects.Describe(object), object.GetLabels(), object.GetAnnotations())
			}
		}
	}
}

func TestTheFlagsOfARecordGiveItsProductionValuesBack(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "setup", "-f", write(t,
		"{webhookCA: controller, webhookHostNetwork: true, commonLabels: {example.com/team: a}, commonAnnotations: {b: 'c,d'}}"))
	flags := strings.Fields(strings.ReplaceAll(strings.Join(must(setupstage.Flags(installed.record())), " "), "'", ""))
	same(t, installed, linkerd(t, append([]string{"install", "setup"}, flags...)...))

	note := linkerd(t, "install", "setup", "--data-plane-namespaces=", "--control-plane-namespaces=", "--set", "selfServiceGroup=team: owners")
	if got := must(objects.As[rbacv1.RoleBinding](note.objects().Find("RoleBinding", "linkerd-setup"))).Subjects[0].Name; got != "team: owners" {
		t.Errorf("the public note is for the group %q", got)
	}
}

func TestLeavingTheHostNetworkNamesTheOwnersStep(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "setup", "--set", "webhookHostNetwork=true")
	installed = installed.then(linkerd(t, "install", "control-plane", "--from-setup", installed.saved(), "--set", "webhookHostNetwork=true"))
	left := installed.then(installed.upgrade("setup", "--set", "webhookHostNetwork=false").says("--unset webhookHostNetwork"))
	left.upgrade("control-plane").fails("--unset webhookHostNetwork")
	if strings.Contains(left.upgrade("control-plane", "--unset", "webhookHostNetwork").ok(), "hostNetwork: true") {
		t.Error("a component is still on the host network")
	}
}

func TestSettingsThatCancelOutAreNamed(t *testing.T) {
	t.Parallel()
	linkerd(t, "install", "--set", "proxyInit.runAsRoot=true,proxyInit.runAsUser=7").says("no effect with proxyInit.runAsRoot")
	linkerd(t, "install", "--linkerd-cni-enabled", "--set", "proxyInit.privileged=true").says("no effect with the CNI stage")
	linkerd(t, "install", "--webhook-ca", "controller", "--identity-external-ca").says("no proxy starts until")
}

// With --reuse-values Helm takes the defaults of the installed release, which lacks these keys. A null has the same effect.
func TestHelmRendersWithoutTheNewDefaults(t *testing.T) {
	t.Parallel()
	const common = "commonLabels: null, commonAnnotations: null, webhookHostNetwork: null"
	helm(t, "setup", "{selfServiceGroup: null, "+common+"}").ok()
	list := helm(t, "control-plane", "{highAvailability: true, "+common+", deploymentStrategy: null, networkPolicy: null, podMonitor: null, "+
		"revisionHistoryLimit: null, enablePodDisruptionBudget: null, controller: {affinity: null, podDisruptionBudget: null}}").objects()
	if limit := must(objects.As[appsv1.Deployment](list.Find("Deployment", "linkerd-identity"))).Spec.RevisionHistoryLimit; limit != nil ||
		list.Find("PodDisruptionBudget", "linkerd-identity") == nil {
		t.Errorf("identity has lost its history (%v) or its disruption budget", limit)
	}
}

func TestBadProductionValuesAreRefusedByBoth(t *testing.T) {
	t.Parallel()
	const preferred = "preferredDuringSchedulingIgnoredDuringExecution"
	for chartName, rows := range map[string][][2]string{
		"setup": {
			{"commonLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}", "commonLabels"},
			{"commonAnnotations: {linkerd.io/inject: enabled}", "commonAnnotations"}, {"selfServiceGroup: owners", "selfServiceGroup"},
		},
		"control-plane": {
			{"commonAnnotations: {helm.sh/hook: a}", "commonAnnotations"},
			{"commonLabels: {linkerd.io/stage: a}", "commonLabels"}, {"commonLabels: {a: 'b c'}", "commonLabels"},
			{"runtimeClassName: A_b", "runtimeClassName"}, {"revisionHistoryLimit: -1", "revisionHistoryLimit"},
			{"deploymentStrategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}", "both 0"},
			{"deploymentStrategy: {rollingUpdate: {maxSurge: 101%}}", "maxSurge"},
			{"controller: {podDisruptionBudget: {maxUnavailable: '01'}}", "maxUnavailable"},
			{"{enablePodDisruptionBudget: false, controller: {podDisruptionBudget: {maxUnavailable: 2}}}", "no effect"},
			{"controller: {topologySpreadConstraints: [{topologyKey: zone}]}", "topologySpreadConstraints[0]"},
			{"controller: {affinity: {podAffinity: {" + preferred + ": [{weight: 1}]}}}", "topologyKey"},
			{"controller: {affinity: {podAfinity: {}}}", "podAfinity"}, {"nodeAffinity: {" + preferred + ": [{weight: 0}]}", "weight"},
			{"nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}", "nodeSelectorTerms"},
			{"{webhookHostNetwork: true, webhook: {port: 10250}}", "webhook.port"},
			{"networkPolicy: {enabled: true, apiServerPorts: []}", "apiServerPorts"}, {"networkPolicy: {apiServerPorts: [0]}", "apiServerPorts"},
			{"networkPolicy: {metricsClients: [{}]}", "metricsClients[0]"},
			{"networkPolicy: {webhookClients: [{ipBlock: {cidr: 10.0.0.1}}]}", "webhookClients[0]"},
			{"podMonitor: {scrapeTimeout: 11s}", "scrapeTimeout"}, {"podMonitor: {scrapeInterval: 6m}", "scrapeInterval"},
			{"podMonitor: {namespaces: [A]}", "podMonitor.namespaces"},
			{"proxy: {outboundConnectTimeout: 0s}", "outboundConnectTimeout"}, {"proxy: {shutdownGracePeriod: 25h}", "shutdownGracePeriod"},
			{"proxy: {inboundConnectTimeout: soon}", "inboundConnectTimeout"}, {"proxy: {outboundTransportMode: direct}", "outboundTransportMode"},
			{"proxyInit: {runAsUser: -2}", "runAsUser"},
		},
	} {
		for _, row := range rows {
			for name, got := range map[string]result{"Helm": helm(t, chartName, row[0]), "the CLI": cli(t, chartName, row[0])} {
				if got.code == 0 || !strings.Contains(got.stderr, row[1]) || strings.Contains(got.stderr, "error calling") {
					t.Errorf("%s: %s exits with %d: %s", row[0], name, got.code, got.stderr)
				}
			}
		}
	}
}

func TestUpstreamsOtherValuesAreRefusedWithOurs(t *testing.T) {
	t.Parallel()
	cli(t, "control-plane", "{controllerReplicas: 3, webhookFailurePolicy: Fail, proxy: {resources: {ephemeral-storage: {}}}}").
		fails("use controller.replicas", "use failClosed", "use proxy.resources.ephemeralStorage")
}

func TestComponentsOnTheHostNetworkCanShareANodeAndRoll(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "--viz", "--ha", "--set", "webhookHostNetwork=true").says("privileged")
	if level := installed.objects().Find("Namespace", "linkerd").GetLabels()["pod-security.kubernetes.io/enforce"]; level != "privileged" {
		t.Errorf("the namespace's level is %q", level)
	}
	taken := map[int32]string{}
	for _, deployment := range ofKind[appsv1.Deployment](installed.objects(), "Deployment") {
		pod := deployment.Spec.Template.Spec
		called := slices.ContainsFunc(pod.Containers[0].Ports, func(port corev1.ContainerPort) bool { return port.Name == "https" })
		if pod.HostNetwork != called || (deployment.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue() == 1) != called {
			t.Errorf("%s has hostNetwork %v and %s", deployment.Name, pod.HostNetwork, &deployment.Spec.Strategy)
		}
		for _, port := range pod.Containers[0].Ports {
			if called && taken[port.ContainerPort] != "" {
				t.Errorf("%s and %s both take port %d", deployment.Name, taken[port.ContainerPort], port.ContainerPort)
			} else if called {
				taken[port.ContainerPort] = deployment.Name
			}
		}
	}
	setup := linkerd(t, "install", "setup").saved()
	linkerd(t, "install", "control-plane", "--from-setup", setup, "--set", "webhookHostNetwork=true").
		fails("upgrade setup --set webhookHostNetwork=true")
}

func TestTheChartsPodMonitorsAreThoseOfTheCommand(t *testing.T) {
	t.Parallel()
	// The namespace reads as a number, unless it is quoted.
	const namespace = "123"
	list := linkerd(t, "install", "-l", namespace, "--admin-port", "5191",
		"--set", "podMonitor.enabled=true,podMonitor.scrapeInterval=1.5s,podMonitor.namespaces={shop},podMonitor.labels.release=stack").objects()
	mesh := must(config.DefaultMesh(namespace))
	mesh.Proxy.Ports.Admin, mesh.Prometheus.ScrapeInterval.Duration = 5191, 1500*time.Millisecond
	setup := &config.Setup{Namespace: namespace, Scope: config.ScopeNamespaces, DataPlaneNamespaces: []string{"shop"}}
	for _, want := range must(objects.Decode(must(scrape.PodMonitors(setup, mesh)))) {
		got := list.Find("PodMonitor", want.GetName())
		if diff := cmp.Diff(want.Object["spec"], got.Object["spec"]); diff != "" || got.GetLabels()["release"] != "stack" {
			t.Errorf("%s has the labels %v, and differs:\n%s", want.GetName(), got.GetLabels(), diff)
		}
	}
}

func TestNetworkPoliciesOpenOnlyWhatIsNeeded(t *testing.T) {
	t.Parallel()
	list := linkerd(t, "install", "--viz", "--set", "networkPolicy.enabled=true,networkPolicy.webhookClients[0].ipBlock.cidr=10.0.0.0/28").objects()
	rule := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) string {
		var words []string
		for _, peer := range peers {
			switch {
			case peer.IPBlock != nil:
				words = append(words, peer.IPBlock.CIDR)
			case peer.NamespaceSelector != nil:
				words = append(words, "pods")
			default:
				words = append(words, "plane")
			}
		}
		for _, port := range ports {
			words = append(words, port.Port.String())
		}
		return strings.Join(slices.Compact(words), " ")
	}
	got := map[string]string{}
	for _, policy := range ofKind[networkingv1.NetworkPolicy](list, "NetworkPolicy") {
		var rules []string
		for _, in := range policy.Spec.Ingress {
			rules = append(rules, "from "+rule(in.From, in.Ports))
		}
		for _, out := range policy.Spec.Egress {
			rules = append(rules, "to "+rule(out.To, out.Ports))
		}
		got[policy.Spec.PodSelector.MatchLabels[names.LabelComponent]] = strings.Join(rules, ", ")
	}
	const outside = "to 53 5353 443 6443 8443, "
	for component, want := range map[string]string{
		names.Injector:    "from 10.0.0.0/28 8443, from plane 9990, " + outside + "to plane",
		names.Identity:    "from pods 8080, from plane 9990, " + outside + "to plane",
		names.Destination: "from pods 8086, from pods 8090, from plane 9990, " + outside + "to plane",
		names.Profiles:    outside + "to plane",
		names.Web:         "from plane 9990, " + outside + "to pods",
	} {
		if got[component] != want {
			t.Errorf("%s: got %q, want %q", component, got[component], want)
		}
	}
	for _, object := range list.Filter(func(o *unstructured.Unstructured) bool { return o.GetKind() == "Deployment" }) {
		if got[object.GetLabels()[names.LabelComponent]] == "" {
			t.Errorf("%s has no NetworkPolicy", object.GetName())
		}
	}
}
