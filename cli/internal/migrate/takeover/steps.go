package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/migration"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// Start returns the script that runs the bridge. Repeating it with other values changes the bridge's.
func (in *Install) Start(ctx context.Context) (string, error) {
	if err := in.require("start", "", move.Starting, move.Started, move.Switched, move.Returning); err != nil {
		return "", err
	}
	p, err := in.safePlan(ctx)
	if err != nil {
		return "", err
	}
	during, after := move.Starting, move.Started
	if in.state.Phase == move.Switched {
		during, after = move.Switched, move.Switched
	}
	s := in.newScript("Step 1 of 3: run this control plane beside upstream's. No proxy uses it yet. The script holds a private key.", during)
	s.explain("Our choices go beside upstream's values.")
	s.patch("ConfigMap", in.Namespace, in.config.Name, map[string]any{"data": p.objects.Find("ConfigMap", in.config.Name).Object["data"]})
	s.explain("Every one of these objects is new.")
	s.apply(p.bridge())
	for _, component := range move.Components() {
		s.awaitRollout(move.Bridge(component))
	}
	s.run(s.record(after))
	return s.end("Started. Next: " + in.checkCommand())
}

// Switch returns the script that sends the proxies to the bridge.
func (in *Install) Switch(ctx context.Context) (string, error) {
	if err := in.require("switch", move.Started, move.Switching, move.Switched); err != nil {
		return "", err
	}
	p, err := in.safePlan(ctx)
	if err != nil {
		return "", err
	}
	in.state.SoakUntil = in.Now.Add(in.state.DNSWait.Duration + p.mesh.Identity.IssuanceLifetime.Duration).UTC().Truncate(time.Second)
	for _, component := range move.Components() {
		if err := in.requireReady(ctx, move.Bridge(component), "repeat '"+move.State{}.Next(in.Namespace).String()+"'"); err != nil {
			return "", err
		}
	}
	pods, err := in.Client.CoreV1().Pods(in.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: names.LabelComponent + "=" + names.Destination, FieldSelector: workload.Unfinished})
	if err != nil {
		return "", fmt.Errorf("listing upstream's pods: %w", err)
	}
	s := in.newScript("Step 2 of 3: send the proxies to this control plane. Upstream's keeps running, and keeps injecting.", move.Switching)
	s.explain("These are the names that the proxies dial.")
	for _, service := range move.ProxyServices() {
		s.point(service.Name, move.Bridge(service.Component))
	}
	s.awaitDNS()
	s.explain("A proxy keeps an open stream until the pod at its other end stops.")
	s.run(remedy.On("rollout restart", "Deployment", in.Namespace, names.Workload(names.Destination)))
	s.awaitRollout(names.Destination)
	for _, pod := range pods.Items {
		s.run(remedy.On("wait --for=delete", "Pod", in.Namespace, pod.Name).With(rolloutTimeout))
	}
	s.run(s.record(move.Switched))
	return s.end("Switched. Next: " + in.checkCommand())
}

// Back returns the script that undoes Start and Switch. No finding stops it.
func (in *Install) Back(ctx context.Context) (string, error) {
	if in.committed() {
		return "", fmt.Errorf("there is no way back, because the last step has begun; see '%s'", in.checkCommand())
	}
	if in.state.Phase == "" {
		return "", fmt.Errorf("no move is under way in namespace %q, so upstream already serves every proxy", in.Namespace)
	}
	switched := in.state.Phase != move.Starting && in.state.Phase != move.Started
	for _, service := range move.ProxyServices() {
		selected, err := service.Selected(ctx, in.Client, in.Namespace)
		if err != nil {
			return "", err
		}
		switched = switched || selected != service.Component
	}
	s := in.newScript("Return to upstream, and remove what the move has added.", move.Returning)
	if switched {
		if err := in.requireReady(ctx, names.Identity, "repair it with upstream's tools, since the proxies are about to depend on it"); err != nil {
			return "", err
		}
		s.explain("Identity goes first, because upstream's destination cannot become ready without it, and the bridge may have failed.")
		for _, component := range []string{names.Identity, names.Destination} {
			s.awaitRollout(component)
			for _, service := range move.ProxyServices() {
				if service.Component == component {
					s.point(service.Name, component)
				}
			}
		}
		s.awaitDNS()
	}
	s.explain("Only the objects that 'migrate start' made have this label.")
	s.removeBridge("")
	s.patch("ConfigMap", in.Namespace, in.config.Name, map[string]any{
		"metadata": map[string]any{"annotations": map[string]any{move.Mark: nil}}, "data": map[string]any{names.ChoicesKey: nil, names.CABundleKey: nil},
	})
	return s.end("Upstream serves every proxy again, and nothing of the move is left.")
}

// require refuses a step that does not come next, and is not a repetition.
func (in *Install) require(step string, phases ...move.Phase) error {
	switch {
	case slices.Contains(phases, in.state.Phase):
		return nil
	case in.state.Phase == move.Finished:
		return fmt.Errorf("the move from upstream is finished; '%s' lists what is left to remove", in.checkCommand())
	}
	return fmt.Errorf("'migrate %s' is not the next step; run:\n  %s", step, in.state.Next(in.Namespace).For(in.Client.Target.ForCommands()))
}

func (in *Install) requireReady(ctx context.Context, component, advice string) error {
	deployment, err := move.Deployment(ctx, in.Client, in.Namespace, component)
	if apierrors.IsNotFound(err) || err == nil && deployment.Status.ReadyReplicas == 0 {
		return fmt.Errorf("the Deployment %s/%s has no ready pod; %s", in.Namespace, names.Workload(component), advice)
	}
	return err
}

// safePlan returns the plan, unless the report has a finding that stops the move.
func (in *Install) safePlan(ctx context.Context) (*plan, error) {
	r, err := in.Report(ctx)
	if err != nil {
		return nil, err
	}
	if stops := r.stopsText(); stops != "" {
		return nil, errors.New("it is not safe to go on.\n" + stops)
	}
	return r.plan, nil
}

// requireHealthy refuses the last step while the mesh does not work with the bridge.
func (in *Install) requireHealthy(ctx context.Context) error {
	result := check.Run(ctx, in.Client.Target, check.Options{Namespace: in.Namespace, Wait: finding.SettleTime, IDs: []string{
		migration.BridgeID, "webhook-injects", "identity-issuer", "data-plane-certificates", "data-plane-connectivity",
	}})
	var failures strings.Builder
	for _, failure := range result.With(report.Error) {
		failures.WriteString(failure.Text(report.Style{}))
	}
	if failures.Len() == 0 {
		return nil
	}
	return fmt.Errorf("the last step cannot be undone, so these checks must pass first (--skip-checks goes on regardless):\n%s",
		strings.TrimSuffix(failures.String(), "\n"))
}

func (in *Install) checkCommand() string {
	return remedy.Linkerd("check").ForPlane(in.Namespace).For(in.Client.Target.ForCommands())
}
