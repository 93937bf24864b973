package api

import (
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/controller/internal/apiext"
	"example.com/linkerd/internal/viz/metricsapi"
)

// byRBAC admits the API server's requests for users who may list the resource.
func byRBAC(callers *apiext.Gatekeeper, version schema.GroupVersion) admitter {
	return func(r *http.Request, resource metricsapi.Resource, namespace string) error {
		user, err := callers.Authenticate(r)
		if err != nil || resource == "" {
			return err
		}
		return callers.Authorize(r.Context(), user, authorizationv1.ResourceAttributes{
			Verb: "list", Group: version.Group, Version: version.Version, Resource: string(resource), Namespace: namespace,
		})
	}
}
