package takeover

import (
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/check/dataplane"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// examineAnnotations takes for a risk only an annotation in a place where upstream reads it. A misplaced one does nothing in either mesh.
func (r *Report) examineAnnotations(ctx context.Context) error {
	var reported []string
	flag := func(where string, problems []inject.Problem) {
		for _, problem := range problems {
			if !problem.Advisory {
				r.riskf(riskAnnotations, "%s: %s: %s.", where, problem.Key, problem.Message)
				reported = append(reported, where+": "+problem.Key+": ")
			}
		}
	}
	plane, allowed := r.cluster.DataPlane(), r.plan.mesh.Proxy.AllowedEnv
	for _, name := range slices.Sorted(maps.Keys(plane.Namespaces)) {
		if r.plan.setup.Covers(name) {
			flag("Namespace "+name, inject.CheckMetadata(plane.Namespaces[name], inject.OnNamespace, allowed))
		}
	}
	for _, g := range snapshot.ByWorkload(plane.Meshed) {
		flag(g.String(), inject.CheckMetadata(*g.Newest(), inject.OnPod, allowed))
	}
	services, err := r.cluster.Services()
	if err != nil {
		return err
	}
	for i, service := range services {
		if _, _, err := serviceport.Annotated(&services[i]); err != nil {
			flag("Service "+service.Namespace+"/"+service.Name, []inject.Problem{{Key: inject.AnnotationOpaquePorts, Message: err.Error()}})
		}
	}
	return r.runChecks(ctx, dataplane.Checks(), func(f *finding.Finding) {
		if !slices.ContainsFunc(reported, func(start string) bool { return strings.HasPrefix(f.Text, start) }) {
			r.notef("check will warn: %s.", f.Text)
		}
	}, "data-plane-annotations")
}
