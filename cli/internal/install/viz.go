package install

import (
	"fmt"

	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

func absentExtension(namespace string) string {
	return fmt.Sprintf("APIService %s has nothing behind it, which fails discovery and keeps every namespace from being deleted", names.APIService(namespace))
}

// describeViz tells the admin of the one object that harms a cluster while the two stages disagree.
func (r SetupRequest) describeViz(previous, record *config.Setup, plan *Plan) {
	switch had := previous != nil && previous.HasAPIExtension(); {
	case record.HasAPIExtension() && !had && previous != nil:
		plan.notef("Until the namespace's owner runs this, %s:\n  %s", absentExtension(r.Namespace), r.apply("upgrade control-plane --viz"))
	case record.HasAPIExtension() && !had:
		plan.notef("Until the control-plane stage runs with --viz, %s.", absentExtension(r.Namespace))
	case had && !record.HasAPIExtension():
		plan.notef("Remove APIService %s before the control plane stops serving it: %s | kubectl delete -f -", names.APIService(r.Namespace), Command("prune setup", r.Namespace))
	}
}

// agreeOnViz refuses components that the admin has not provided for.
func (r ControlPlaneRequest) agreeOnViz(setup *config.Setup, settings *values.ControlPlane, plan *Plan) error {
	switch {
	case settings.Viz && !setup.Viz && setup.HasWebhook():
		return fmt.Errorf("the setup stage of namespace %q does not provide for --viz. Either go on without it, with --viz=false, or have a cluster admin run:\n  %s",
			r.Namespace, r.apply("upgrade setup --viz"))
	case !settings.Viz && setup.HasAPIExtension():
		plan.notef("The setup stage has --viz and this stage has not, so %s. Add --viz here, or have a cluster admin run:\n  %s\n  %s | kubectl delete -f -",
			absentExtension(r.Namespace), r.apply("upgrade setup --viz=false"), Command("prune setup", r.Namespace))
	case settings.Prometheus.URL != "":
		plan.notef("Your Prometheus must scrape the mesh: give it the output of '%s' or '%s'.", Command("viz scrape-config", r.Namespace), Command("viz pod-monitors", r.Namespace))
	}
	return nil
}
