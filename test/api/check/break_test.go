package check_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

const (
	day = 24 * time.Hour

	mutating   = "mutatingwebhookconfiguration/linkerd-linkerd-proxy-injector"
	validating = "validatingwebhookconfiguration/linkerd-linkerd-sp-validator"
)

func jsonPatch(object, op, path, value string) string {
	return fmt.Sprintf(`kubectl patch -n linkerd %s --type json -p '[{"op":%q,"path":%q,"value":%s}]'`, object, op, path, value)
}

func deleted(id string, objects ...string) []checktest.Breakage {
	var breakages []checktest.Breakage
	for _, object := range objects {
		_, name, _ := strings.Cut(object, "/")
		breakages = append(breakages, checktest.Breakage{Name: "delete " + object, Script: "kubectl delete -n linkerd " + object, ID: id, Cause: name})
	}
	return breakages
}

func TestBrokenSetupIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	c := start(t)
	install(t, c, "linkerd")
	checktest.Green(t, c.Admin)

	checktest.VerifyAll(t, c.Admin, append(deleted("setup-objects",
		mutating, validating, "clusterrole/linkerd-linkerd-identity", "clusterrolebinding/linkerd-linkerd-destination",
		"clusterrole/linkerd-serviceprofiles-admin", "secret/linkerd-setup-ca",
	), []checktest.Breakage{
		{Name: "delete the record", Script: "kubectl delete clusterrole linkerd-linkerd-setup", ID: "setup-record", Cause: "linkerd-linkerd-setup"},
		{Name: "delete the record's copy", Script: "kubectl delete -n linkerd configmap linkerd-setup", ID: "setup-copy", Cause: "not found"},
		{Name: "delete the CRD", Script: "kubectl delete crd serviceprofiles.linkerd.io", ID: "setup-crds", Cause: "does not serve"},
		{Name: "corrupt the record", Script: "kubectl annotate --overwrite clusterrole linkerd-linkerd-setup linkerd.io/setup={", ID: "setup-record",
			Cause: "not valid JSON"},
		{
			Name: "edit the record's copy", ID: "setup-copy", Cause: "in excludedNamespaces",
			Script: "kubectl get -n linkerd configmap linkerd-setup -o json | sed s/cert-manager/shop/g | kubectl replace -f -",
		},
		{Name: "take a verb from a role", Script: jsonPatch("clusterrole/linkerd-linkerd-destination", "replace", "/rules/0/verbs", `["list"]`),
			ID: "setup-drift", Cause: "rules[0].verbs"},
		{
			Name: "bind another role", ID: "setup-drift", Cause: "roleRef.name",
			Script: "kubectl get clusterrolebinding linkerd-linkerd-identity -o json | sed '/roleRef/,/}/s/linkerd-linkerd-identity/view/' | kubectl " +
				"replace --force -f -",
		},
		{Name: "call another Service", Script: jsonPatch(mutating, "replace", "/webhooks/0/clientConfig/service/name", `"other"`), ID: "setup-drift",
			Cause: "clientConfig.service.name"},
		{Name: "add a condition that never holds", Script: jsonPatch(mutating, "add", "/webhooks/0/matchConditions",
			`[{"name":"no","expression":"false"}]`), ID: "setup-drift", Cause: "matchConditions"},
		{Name: "select no namespace", Script: jsonPatch(mutating, "add", "/webhooks/0/namespaceSelector/matchLabels", `{"no":"such"}`),
			ID: "setup-selectors", Cause: "matches no namespace"},
		{Name: "select no pod", Script: jsonPatch(mutating, "add", "/webhooks/0/objectSelector/matchExpressions/-",
			`{"key":"no","operator":"Exists"}`), ID: "setup-selectors", Cause: "objectSelector"},
		{
			Name: "trust another CA", ID: "setup-ca-bundle", Cause: "not the CA that the admin recorded",
			Script: jsonPatch(mutating, "replace", "/webhooks/0/clientConfig/caBundle", `"`+encoded(newCA(t, 0, day).CertPEM())+`"`),
		},
		{Name: "empty a bundle", Script: jsonPatch(validating, "replace", "/webhooks/0/clientConfig/caBundle", `""`), ID: "setup-ca-bundle",
			Cause: "no PEM certificate"},
		{Name: "hand off another CA", Script: putCA("linkerd-setup-ca", newCA(t, 0, day)), ID: "setup-hand-off", Cause: "does not hold the CA"},
		{
			Name: "set up an older release", ID: "control-plane-version", Cause: "newer than its setup stage",
			Script: `kubectl get clusterrole linkerd-linkerd-setup -o json | sed -E 's/(\\"version\\": \\")[^\\]*/\10.0.1/' | kubectl replace -f -`,
		},
	}...))
}

func TestBrokenControlPlaneIsNamedAndRepairedByItsOwner(t *testing.T) {
	t.Parallel()
	c := start(t)
	install(t, c, "linkerd")
	owner := c.OwnerOf(t, "linkerd")
	checktest.Green(t, owner)

	checktest.VerifyAll(t, owner, append(deleted("control-plane-objects",
		"deployment/linkerd-identity", "service/linkerd-destination", "role/linkerd-identity", "rolebinding/linkerd-destination",
		"serviceprofile/linkerd-identity.linkerd.svc.cluster.local", "configmap/linkerd-pod-mutations",
	), []checktest.Breakage{
		{Name: "delete the choices", Script: "kubectl delete -n linkerd configmap linkerd-config", ID: "control-plane-record", Cause: "linkerd-config is missing"},
		{
			Name: "delete the choices and the settings", ID: "control-plane-record", Cause: "linkerd-config is missing",
			Script: "kubectl delete -n linkerd configmap linkerd-config linkerd-mesh",
		},
		{Name: "delete the settings", Script: "kubectl delete -n linkerd configmap linkerd-mesh", ID: "control-plane-settings", Cause: "not found"},
		{Name: "delete the webhook CA", Script: "kubectl delete -n linkerd secret linkerd-webhook-ca", ID: "webhook-ca", Cause: "is missing"},
		{Name: "delete the trust roots", Script: "kubectl delete -n linkerd configmap linkerd-identity-trust-roots", ID: "identity-anchors", Cause: "is missing"},
		{Name: "delete the issuer", Script: "kubectl delete -n linkerd secret linkerd-identity-issuer", ID: "identity-issuer", Cause: "is missing",
			Settle: retireIfNeeded},
		{Name: "corrupt the choices", Script: jsonPatch("configmap/linkerd-config", "replace", "/data/config.json", `"{"`), ID: "control-plane-record",
			Cause: "not valid JSON"},
		{
			Name: "set an invalid port", ID: "control-plane-settings", Cause: "proxy.ports",
			Script: "kubectl get -n linkerd configmap linkerd-mesh -o json | sed s/4143/0/ | kubectl replace -f -",
		},
		{Name: "add a bad PodMutation", Script: jsonPatch("configmap/linkerd-pod-mutations", "add", "/data",
			`{"bad.yaml":"kind: PodMutation\nspek: {}"}`), ID: "pod-mutations", Cause: "bad.yaml"},
		{Name: "use another webhook CA", Script: putCA("linkerd-webhook-ca", newCA(t, 0, 400*day)), ID: "webhook-ca", Cause: "does not match"},
		{Name: "use an expired webhook CA", Script: putCA("linkerd-webhook-ca", newCA(t, 2*day, day)), ID: "webhook-ca", Cause: "expired on"},
		{
			Name: "use another key", ID: "webhook-ca", Cause: "private key does not match",
			Script: jsonPatch("secret/linkerd-webhook-ca", "replace", "/data/tls.key", `"`+encoded(newCA(t, 0, day).KeyPEM())+`"`),
		},
		{Name: "use a foreign issuer", Script: putCA("linkerd-identity-issuer", newCA(t, 0, 400*day)), ID: "identity-issuer",
			Cause: "does not match the trust anchors", Settle: retireIfNeeded},
		{Name: "scale to zero", Script: "kubectl scale -n linkerd deployment linkerd-destination --replicas 0", ID: "control-plane-pods", Cause: "scaled to zero"},
		{Name: "select no endpoint", Script: jsonPatch("service/linkerd-identity", "add", "/spec/selector/no", `"such"`),
			ID: "control-plane-endpoints", Cause: "linkerd-identity has no ready endpoint"},
		{Name: "target another port", Script: jsonPatch("service/linkerd-identity", "replace", "/spec/ports/0/targetPort", "1"),
			ID: "control-plane-drift", Cause: "targetPort"},
		{Name: "run another release", Script: "kubectl set image -n linkerd deployment/linkerd-identity identity=controller:0.0.1",
			ID: "control-plane-version", Cause: "controller:0.0.1"},
		{
			Name: "leave an old object", ID: "control-plane-surplus", Cause: "ConfigMap linkerd/old", Warns: true,
			Script: "kubectl create -n linkerd configmap old; kubectl label -n linkerd configmap old linkerd.io/stage=control-plane linkerd.io/control-plane-ns=linkerd",
		},
	}...))
	t.Run("lost choices are not replaced by defaults", func(t *testing.T) { lostChoicesAreNotReplacedByDefaults(t, owner) })
}

// lostChoicesAreNotReplacedByDefaults follows the fix without the flags that it asks for.
func lostChoicesAreNotReplacedByDefaults(t *testing.T, owner *harness.User) {
	const strict = "--default-inbound-policy=all-authenticated"
	owner.LinkerdApply(t, "upgrade", "control-plane", strict)
	owner.Kubectl(t, "delete", "-n", "linkerd", "configmap", "linkerd-config").OK()
	owner.Linkerd(t, "install", "control-plane").Fails(`proxy.defaultInboundPolicy: from "all-authenticated" to "all-unauthenticated"`)
	owner.LinkerdApply(t, "install", "control-plane", strict)
	checktest.Green(t, owner)
}

// retireIfNeeded ends the rotation that replacing a lost issuer begins.
const retireIfNeeded = "linkerd upgrade control-plane --retire-anchor --force | kubectl apply -f -"

func TestBrokenDataPlaneIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	c := start(t)
	install(t, c, "linkerd")
	for _, namespace := range []string{"late", "misplaced", "host", "typo", "quota"} {
		c.Namespace(t, namespace)
	}

	checktest.VerifyAll(t, c.Admin, []checktest.Breakage{
		{
			Name: "opt in after a pod has started", ID: "data-plane-injected", Cause: "Deployment late/old asks for a proxy, and has 1 pod without one",
			Script: deployment("late", "old", "", "", "") + deployment("late", "new", "", asks, "") + rolledOut("late",
				"old") + "kubectl annotate namespace late linkerd.io/inject=enabled",
			Settle: rolledOut("late", "old"),
		},
		{
			Name: "misspell the value", ID: "data-plane-injected", Cause: "enabled, ingress",
			Script: deployment("typo", "web", "", "linkerd.io/inject: enable", ""), Settle: rolledOut("typo", "web"),
		},
		{
			Name: "ask from the host network", ID: "data-plane-injected", Cause: "hostNetwork", Warns: true,
			Script: deployment("host", "agent", "", asks, "hostNetwork: true"), Settle: rolledOut("host", "agent"),
		},
		{
			Name: "annotate the Deployment itself", ID: "data-plane-annotations", Cause: "move it to spec.template.metadata.annotations", Warns: true,
			Script: deployment("misplaced", "web", asks, "", ""), Settle: rolledOut("misplaced", "web"),
		},
		{
			Name: "require limits", ID: "data-plane-quotas", Cause: "limits.cpu and limits.memory",
			Script: "kubectl create quota -n quota q --hard limits.cpu=10,limits.memory=10Gi\n" +
				"kubectl wait -n quota quota/q --for 'jsonpath={.status.hard}'\n" + deployment("quota", "web", "", asks, ""),
			Settle: "kubectl rollout restart -n quota deployment/web\n" + rolledOut("quota", "web"),
		},
		{
			Name: "move to another proxy version", ID: "data-plane-version", Cause: "not edge-99", Warns: true,
			Script: "linkerd upgrade control-plane --set proxy.image.version=edge-99 | kubectl apply -f -",
			Settle: rolledOut("late", "old") + rolledOut("late", "new") + rolledOut("typo", "web") + rolledOut("misplaced", "web") + rolledOut("quota", "web"),
		},
		{
			Name: "share the control plane's namespace", ID: "control-plane-namespace", Cause: "Pod linkerd/guest", Warns: true,
			Script: "kubectl run -n linkerd guest --image app --overrides '" + restricted + "'",
			// The workload is the user's, so the fix only prints it, and it must still be there to move.
			Settle: "kubectl delete -n linkerd pod guest",
		},
	})
	t.Run("one unready proxy among many", func(t *testing.T) { oneUnreadyProxyAmongMany(t, c) })
}

const restricted = `{"spec":{"securityContext":{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}},"containers":[{"name":"app","image":"app",` +
	`"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]}}}]}}`
