package migrate

import (
	"context"
	"errors"
	"time"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/cni"
	"example.com/linkerd/cli/internal/stage/controlplane"
	"example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/names"
)

// TryInstall renders the values for an empty cluster, which applies the rules between values too.
func (c *Conversion) TryInstall(ctx context.Context, now time.Time) error {
	if c.Values[refusedKey] != nil {
		return errors.New("install would refuse the result; correct the values marked " + refusedLabel + ", and convert again")
	}
	parts, err := values.Split(c.Values, c.schemas()...)
	if err == nil {
		request := stage.Request{Namespace: names.DefaultCNINamespace, State: stored.Manifests{}, Now: now}
		stages := []stage.Stage{cni.Stage{Choices: parts[0]}}
		if !c.CNI {
			// The user's issuer is not at hand, so an external one stands in for it.
			values.Set(parts[1], externalIssuerPath, true)
			request.Namespace = names.DefaultNamespace
			stages = []stage.Stage{
				setup.Stage{Choices: parts[0], Planes: []setup.Plane{{Namespace: request.Namespace}}}, controlplane.Stage{Choices: parts[1]},
			}
		}
		_, err = stage.Install(ctx, request, stages, nil)
	}
	if err != nil {
		return errors.New("install would refuse the result: " + withoutValues(err) + "\nCorrect the printed values, or the input")
	}
	return nil
}
