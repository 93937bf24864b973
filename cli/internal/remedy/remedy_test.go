package remedy

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
)

func TestRenewLosesNothing(t *testing.T) {
	const manual = "linkerd/cli 1"
	for _, c := range []struct{ owner, createdBy, mode, cronJob, want string }{
		{"StatefulSet", "", "", "", "kubectl -n n rollout restart statefulset/w"},
		{"ReplicaSet", "", "", "", "kubectl -n n delete pod p"},
		{"Job", "", "", "c", "kubectl -n n wait --for condition=complete --timeout 1h job/w"},
		{"Job", manual, "", "", "kubectl -n n wait --for condition=complete --timeout 1h job/w"},
		{
			"Job", manual, "", "c",
			"kubectl -n n get cronjob/c -o yaml | linkerd uninject - | linkerd inject -l m --manual - | kubectl replace -f -",
		},
		{
			"", "", "ingress", "",
			"kubectl -n n get pod/p -o yaml | linkerd uninject - | linkerd inject --ingress - | kubectl patch --local -f - -o yaml " +
				`--type merge -p '{"spec":{"ephemeralContainers":null}}' | tee ~/pod-n-p.yaml | kubectl replace --force -f -`,
		},
	} {
		pod := &metav1.ObjectMeta{
			Namespace: "n", Name: "p",
			Labels:      map[string]string{names.LabelNamespace: "m", "linkerd.io/proxy-cronjob": c.cronJob},
			Annotations: map[string]string{annotationCreatedBy: c.createdBy, names.Inject: c.mode},
		}
		if c.owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Name: "w", Controller: new(true)}}
		}
		if got := Renew(pod, nil).String(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestACommandAddressesItsTarget(t *testing.T) {
	target := Target{Kubeconfig: "k", Context: "it's"}
	const to = ` --kubeconfig k --context 'it'\''s' `
	for want, command := range map[string]Command{
		"linkerd" + to + "upgrade setup -l n | kubectl" + to + "apply -f -": Upgrade(names.StageSetup, "n", SwitchCA()),
		"kubectl" + to + "annotate 'a=b | kubectl c'":                       Kubectl("annotate", "a=b | kubectl c"),
		"sudo true": Sudo("true"),
		`helm --kubeconfig k --kube-context 'it'\''s' upgrade r charts/setup -n n --reset-then-reuse-values ` +
			`--set a=b --set 'excludeNamespaces={x,y}'`: HelmUpgrade(
			names.StageSetup, "r", "n", Set("a=b"), ExcludeNamespaces("x", "y")),
	} {
		if got := command.For(target); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestExtendingACommandLeavesItAsItWas(t *testing.T) {
	base := Kubectl("get", "pods", "-n")
	a, b := base.With("a"), base.With("b")
	if got := base.String() + "; " + a.String() + "; " + b.String(); got != "kubectl get pods -n; kubectl get pods -n a; "+
		"kubectl get pods -n b" {
		t.Error(got)
	}
}
