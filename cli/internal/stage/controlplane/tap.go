package controlplane

import (
	"errors"
	"fmt"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/tapapi"
)

// checkTap refuses --tap unless the setup stage has it too, and says what is left to do when it is turned on or off.
func (r Request) checkTap(setup *config.Setup, running *config.Mesh, settings *values.ControlPlane, plan *stage.Plan) error {
	switch {
	case settings.Tap && !setup.Tap && setup.HasWebhook():
		return fmt.Errorf("the setup stage of namespace %q does not provide for --tap. "+
			"Either go on without it, with --tap=false, or have a cluster admin run:\n  %s", r.Namespace, r.ApplyCommand("upgrade setup --tap"))
	case settings.Tap && setup.HasTapExtension() && settings.TapServer.PortForward != string(tapapi.Requests):
		return errors.New("tapServer.portForward: has no effect in a cluster-wide install, where RBAC decides who sees headers; " +
			"drop it (--unset tapServer.portForward, if it is stored)")
	case !settings.Tap && setup.HasTapExtension():
		plan.Notef("The setup stage has --tap and this stage has not, so %s. Add --tap here, or have a cluster admin run:\n  %s\n  %s | kubectl delete -f -",
			stage.ExtensionWarning(names.TapAPIService(r.Namespace)), r.ApplyCommand("upgrade setup --tap=false"), stage.Command("prune setup", r.Namespace))
	}
	switch {
	case running == nil:
	case settings.Tap && !running.Tap:
		plan.Notef("A pod that is already running can be tapped once it is restarted.")
	case !settings.Tap && running.Tap:
		plan.Notef("Open taps end now. Remove linkerd-tap with: %s | kubectl delete -f -", stage.Command("prune control-plane", r.Namespace))
	}
	return nil
}
