package dataplane

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/internal/serviceprofile"
)

// profilesApply reports each ServiceProfile that is stored and does not do what it says.
func profilesApply(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	stored, unread := s.CustomResources(ctx, kinds.Get(kinds.ServiceProfile))
	return finding.All(unread, finding.Each(stored, func(text json.RawMessage) error {
		var meta metav1.PartialObjectMetadata
		if err := json.Unmarshal(text, &meta); err != nil || !s.Covers(meta.Namespace) {
			return err
		}
		owner := snapshot.Workload{Namespace: meta.Namespace, Kind: serviceprofile.Kind, Name: meta.Name}
		profile := &serviceprofile.ServiceProfile{}
		err := json.Unmarshal(text, profile)
		if err == nil {
			err = profile.Validate().ToAggregate()
		}
		if err != nil {
			return finding.Warnf("%s is ignored, because it is not valid: %v", owner, err).FixedBy(owner.Kubectl("edit"))
		}
		return profileApplies(ctx, s, owner, profile, mesh.ClusterDomain)
	}))
}

func profileApplies(
	ctx context.Context, s *snapshot.Snapshot, owner snapshot.Workload, profile *serviceprofile.ServiceProfile, domain string,
) error {
	service, err := serviceNamed(ctx, s, profile.Name, domain)
	if err != nil {
		return err
	}
	var why string
	switch {
	case service == nil && len(profile.Spec.DstOverrides) > 0 && strings.HasSuffix(profile.Name, ".svc."+domain):
		// An ingress proxy can follow a split that has no Service of its own.
	case service == nil:
		why = fmt.Sprintf("no Service has that name; it must be SERVICE.NAMESPACE.svc.%s", domain)
	case service.Spec.ClusterIP == corev1.ClusterIPNone:
		why = "its Service is headless, so clients dial pods and their proxies cannot tell which Service they meant; " +
			"use a Service with a cluster IP"
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		why = "its Service is an ExternalName, so clients dial the address behind it; " +
			"give the profile the name of the Service that they reach"
	case len(profile.Spec.Routes) > 0 && allOpaque(service):
		return finding.Warnf("the routes of %s have no effect: its Service marks every port as opaque, by annotation or appProtocol",
			owner).
			FixedBy(remedy.On("edit", "Service", service.Namespace, service.Name))
	}
	if why != "" {
		return finding.Warnf("%s has no effect: %s", owner, why).FixedBy(owner.Kubectl("edit"))
	}
	return backendsExist(ctx, s, owner, profile, service, domain)
}

func allOpaque(service *corev1.Service) bool {
	annotated, _, _ := serviceport.Annotated(service)
	return !slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return !serviceport.MarkedOpaque(port, annotated)
	})
}

// backendsExist fails if every request of a split fails, and warns of a backend that gets no share. apex may be nil.
func backendsExist(ctx context.Context, s *snapshot.Snapshot, owner snapshot.Workload, profile *serviceprofile.ServiceProfile,
	apex *corev1.Service, domain string) error {
	var faults []string
	weighted := slices.DeleteFunc(slices.Clone(profile.Spec.DstOverrides), func(dst serviceprofile.WeightedDst) bool {
		return dst.Weight.IsZero()
	})
	for _, dst := range weighted {
		host, port := dst.Backend(profile.Namespace, domain)
		backend, err := serviceNamed(ctx, s, host, domain)
		switch {
		case err != nil:
			return err
		case backend == nil:
			faults = append(faults, "no Service is named "+host)
		case !offersPort(backend, apex, port):
			faults = append(faults, "the Service "+host+" does not have the port that is dialled")
		default:
			if ready, err := hasEndpoints(ctx, s, backend); err != nil {
				return err
			} else if !ready {
				faults = append(faults, "the Service "+host+" has no ready endpoint")
			}
		}
	}
	switch len(faults) {
	case 0:
		return nil
	case len(weighted):
		if apex != nil {
			return finding.Failf("every request that follows the dstOverrides of %s fails: %s", owner, strings.Join(faults, "; ")).
				FixedBy(owner.Kubectl("edit"))
		}
	}
	return finding.Warnf("a backend in the dstOverrides of %s gets no traffic: %s", owner, strings.Join(faults, "; ")).
		FixedBy(owner.Kubectl("edit"))
}

// offersPort reports whether a backend has the port in its authority or, if that has none, any port of the apex Service.
func offersPort(backend, apex *corev1.Service, port string) bool {
	if backend.Spec.ClusterIP == "" || backend.Spec.ClusterIP == corev1.ClusterIPNone || port == "" && apex == nil {
		return true
	}
	return slices.ContainsFunc(backend.Spec.Ports, func(offered corev1.ServicePort) bool {
		if number, err := strconv.Atoi(port); err == nil {
			return number == int(offered.Port)
		}
		return slices.ContainsFunc(apex.Spec.Ports, func(dialled corev1.ServicePort) bool { return dialled.Port == offered.Port })
	})
}
