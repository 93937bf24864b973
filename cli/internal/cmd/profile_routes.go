package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/profile"
)

func (o *profileOptions) registerRouteFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.routes, "routes", false, "print an HTTPRoute or a GRPCRoute for each operation, and no ServiceProfile")
	flags.Uint16Var(&o.gateway.Port, "port", 0, "with --routes, the Service's port that they apply to; by default every port")
	flags.BoolVar(&o.gateway.CatchAll, "catch-all", true, "with --routes, add a route for all other requests, which would otherwise get 404")
}

func (o *profileOptions) checkRouteFlags(flags *pflag.FlagSet) error {
	switch {
	case !o.routes && (flags.Changed("port") || flags.Changed("catch-all")):
		return errors.New("--port and --catch-all have no meaning for a ServiceProfile; add --routes, or remove them")
	case o.routes && o.openAPI == "" && o.proto == "":
		return errors.New("--routes needs --open-api FILE or --proto FILE")
	case o.routes && o.ClusterDomain != "":
		return errors.New("routes name their Service without the cluster's domain; remove --cluster-domain")
	case flags.Changed("port") && o.gateway.Port == 0:
		return errors.New("--port must be from 1 to 65535")
	}
	return nil
}

func (o *profileOptions) printRoutes(ctx context.Context, e *env) error {
	file, err := input.Read(ctx, cmp.Or(o.openAPI, o.proto), e.In)
	if err != nil {
		return err
	}
	convert := profile.HTTPRoutes
	if o.proto != "" {
		convert = profile.GRPCRoutes
	}
	routes, err := convert(o.Service, o.gateway, file.Text)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	for _, warning := range routes.Warnings {
		e.notef("Warning: %s", warning)
	}
	if o.format.json {
		return e.printJSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": routes.Objects})
	}
	text, err := routes.YAML()
	if err != nil {
		return err
	}
	_, err = io.WriteString(e.Out, text)
	return err
}
