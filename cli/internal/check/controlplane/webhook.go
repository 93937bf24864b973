package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/dryrun"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// kubeletPort is the one port that managed clusters leave open from the API server to pods and that needs no root.
const kubeletPort = 10250

func haFailsClosed(_ context.Context, s *snapshot.Snapshot) error {
	setup, err := s.WithWebhook()
	if err != nil {
		return err
	}
	plane, err := s.ControlPlane()
	if err != nil {
		return err
	}
	var choices struct{ HighAvailability bool }
	if ha := json.Unmarshal(plane.Choices, &choices) == nil && choices.HighAvailability; !ha {
		return finding.Skipf("the install is not highly available")
	}
	// With optInOnly, every entry of the webhook fails closed.
	var admins struct{ OptInOnly bool }
	if setup.FailClosed || setup.ProxyRequired || json.Unmarshal(setup.Choices, &admins) == nil && admins.OptInOnly {
		return nil
	}
	return finding.Warnf("when the injector that is called does not answer, " +
		"pods that ask only by their namespace's annotation start without a proxy; with several replicas, " +
		"a cluster admin can afford to refuse them").
		FixedBy(s.Repair(names.StageSetup, remedy.Flag{CLI: "--ha", Helm: "--set highAvailability=true"}))
}

func webhookInjects(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	if !setup.HasWebhook() {
		flags := []remedy.Flag{remedy.DataPlaneNamespaces(), {CLI: "--no-namespace"}}
		if setup.CNIEnabled {
			flags = append(flags, remedy.EnableCNI())
		}
		if setup.Tap {
			flags = append(flags, remedy.Flag{CLI: "--tap"})
		}
		if setup.Viz {
			flags = append(flags, remedy.Flag{CLI: "--viz"})
		}
		return finding.Skipf("a self-service install has no webhook, so pods join by 'linkerd inject --manual'; to add one, "+
			"a cluster admin runs the first command, and you the second").
			FixedBy(remedy.Install(names.StageSetup, s.Namespace, flags...), s.Repair(names.StageControlPlane))
	}
	pod := dryrun.Pod(s.Namespace)
	pod.Labels = map[string]string{names.LabelProbe: "true"}
	pod.Spec.ServiceAccountName = names.Workload(names.Injector)
	injected, err := dryrun.Admit(ctx, s, pod)
	switch message := fmt.Sprint(err); {
	case injected:
		return nil
	case err == nil:
		return finding.Failf("a dry-run pod that asks for a proxy came back without one: the webhook is missing, does not match it, " +
			"or is set to ignore failures and cannot be reached").
			FixedBy(s.Repair(names.StageSetup)).Retried(finding.RetryBriefly)
	case !strings.Contains(message, names.Injector+".linkerd.io"):
		if apierrors.IsForbidden(err) || dryrun.Undecided(err) {
			return err
		}
		return finding.Unverifiedf("the cluster refuses the dry-run pod for a reason of its own: %v", err)
	case strings.Contains(message, "denied the request"):
		return finding.Failf("the injector refuses a plain pod: %v", err).FixedBy(s.Repair(names.StageControlPlane)).
			Retried(finding.RetryBriefly)
	case strings.Contains(message, "x509:") || strings.Contains(message, "certificate"):
		return finding.Failf("the API server and the injector do not trust each other: %v", err).FixedBy(s.RepairBoth()...).
			Retried(finding.RetryBriefly)
	}
	return unreachable(ctx, s, err).Retried(finding.RetryBriefly)
}

// unreachable tells an injector that is down from one that the network keeps the API server from.
func unreachable(ctx context.Context, s *snapshot.Snapshot, cause error) *finding.Finding {
	pods, _ := replicasServing(s, "https")
	if len(pods) == 0 || finding.Failed(planeEndpoints(ctx, s)) ||
		finding.Failed(stages.Check(names.StageControlPlane, stages.ObjectsUnchanged)(ctx, s)) {
		return finding.Failf("the API server finds no injector to call: %v", cause).FixedBy(s.Repair(names.StageControlPlane))
	}
	if finding.Failed(stages.Check(names.StageSetup, stages.ObjectsUnchanged)(ctx, s)) {
		return finding.Failf("the API server cannot call the injector: %v", cause).FixedBy(s.Repair(names.StageSetup))
	}
	onHost := pods[0].Spec.HostNetwork
	// This is how EKS refuses to dial a pod whose address is not in the VPC.
	if strings.Contains(cause.Error(), "Address is not allowed") && !onHost {
		hostNetwork := remedy.Set("webhookHostNetwork=true")
		return finding.Failf("the API server has no route to the pod network, as on EKS with an overlay: %v; "+
			"run the injector on the host network", cause).
			FixedBy(s.Repair(names.StageSetup, hostNetwork), s.Repair(names.StageControlPlane, hostNetwork))
	}
	port, _ := cluster.NamedPort("https", pods[0].Spec.Containers...)
	problem := finding.Failf("the injector is ready, and the API server cannot reach it: %v; "+
		"open port %d in the firewall or NetworkPolicy between them, or move to a port that is open", cause, port)
	if port == kubeletPort || onHost {
		return problem.FixedBy(remedy.Kubectl("get", "networkpolicy", "-n", s.Namespace))
	}
	return problem.FixedBy(s.Repair(names.StageControlPlane, remedy.Set(fmt.Sprint("webhook.port=", kubeletPort))))
}

func webhookCA(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.WithWebhook()
	if err != nil {
		return err
	}
	repair := trust.CAFix(ctx, s, setup)
	if setup.CAMode == config.CAGenerated && trust.CheckHandOff(ctx, s) == nil && !finding.Failed(trust.CheckCABundle(ctx, s)) {
		repair.Fix = []remedy.Command{s.Repair(names.StageControlPlane)} // no admin is needed
	}
	ca, err := trust.Authority(ctx, s, names.WebhookCASecret)
	if err != nil {
		return repair.ApplyTo(err)
	}
	lifetime := trust.CheckLifetime(s, "Secret "+s.Namespace+"/"+names.WebhookCASecret, ca.Cert, trust.CARenewal(s, setup)...)
	if recorded, _ := pki.ParseCerts([]byte(setup.CABundle)); len(recorded) > 1 && !recorded[0].Equal(ca.Cert) {
		lifetime = trust.CheckLifetime(s, "Secret "+s.Namespace+"/"+names.WebhookCASecret, ca.Cert, s.Repair(names.StageControlPlane))
	}
	if err := cannotSignForMesh(ctx, s, setup, ca); err != nil {
		return err
	}
	bundles, err := trust.Bundles(ctx, s)
	if apierrors.IsForbidden(err) {
		return finding.All(lifetime, finding.Notef("you may not read the CA bundle; webhook-injects shows whether the API server trusts "+
			"this CA"))
	}
	return finding.All(lifetime, err, repair.ApplyTo(finding.Each(bundles, func(b trust.Bundle) error {
		roots, err := pki.ParseCerts([]byte(b.Pem))
		if err == nil {
			err = ca.Verify(roots, s.Now())
		}
		if err != nil {
			return finding.Failf("the CA in Secret %s/%s does not match %s: %v", s.Namespace, names.WebhookCASecret, b.Where, err)
		}
		return nil
	})))
}

func caRotation(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.WithWebhook()
	if err != nil {
		return err
	}
	if setup.CAMode != config.CAGenerated {
		return finding.Skipf("in %s mode the CA is rotated for you", setup.CAMode)
	}
	recorded, _ := pki.ParseCerts([]byte(setup.CABundle))
	if len(recorded) < 2 {
		return nil
	}
	inUse, err := trust.Authority(ctx, s, names.WebhookCASecret)
	if err != nil {
		return err
	}
	if !inUse.Cert.Equal(recorded[0]) {
		return finding.Warnf("a new webhook CA is published, and the control plane still uses the old one; its owner switches it").
			FixedBy(s.Repair(names.StageControlPlane, remedy.SwitchCA()))
	}
	return finding.Warnf("the control plane uses the new webhook CA, and the old one is still trusted; a cluster admin retires it").
		FixedBy(s.Repair(names.StageSetup, remedy.RetireCA()))
}
