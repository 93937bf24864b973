// Package policies is the CLI's one reader of authorization policy. It gathers what destination gathers, so that package authz
// gives the CLI the answers that it gives to proxies.
package policies

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
)

// Settings are those of a control plane that bear on policy.
type Settings struct {
	Mesh *config.Mesh
	// Setup is nil if it is not known, and the mesh is then taken to cover every namespace.
	Setup *config.Setup
	// Defaults are for meshpod.Read.
	Defaults meshpod.Defaults
	// Assumed is empty if the settings were read. Otherwise it is a sentence for the user that says what stands in for them.
	Assumed string

	networks, scrapeNetworks []netip.Prefix
}

// NewSettings parses settings that the caller has read. setup may be nil.
func NewSettings(mesh *config.Mesh, setup *config.Setup) (*Settings, error) {
	parsed, err := meshpod.ParseMeshSettings(mesh)
	if err != nil {
		return nil, fmt.Errorf("the mesh's %w", err)
	}
	return &Settings{Mesh: mesh, Setup: setup, Defaults: parsed.Pods, networks: parsed.Networks, scrapeNetworks: parsed.ScrapeNetworks}, nil
}

// ReadSettings reads the settings of the control plane in the namespace plane. A user who may not read them gets the defaults,
// with the trust domain and the cluster's networks of the first of pods that is in this mesh, and Assumed says so.
func ReadSettings(ctx context.Context, source stored.Source, plane string, pods []corev1.Pod) (*Settings, error) {
	mesh, err := stored.Mesh(ctx, source, plane)
	switch stored.StateOf(err) {
	case stored.Found:
	case stored.Forbidden:
		return assumeSettings(plane, pods)
	case stored.Missing:
		return nil, fmt.Errorf("there is no control plane in the namespace %s; name its namespace with --linkerd-namespace", plane)
	default:
		return nil, err
	}
	setup, err := stored.SetupCopy(ctx, source, plane)
	if state := stored.StateOf(err); state == stored.Missing || state == stored.Forbidden {
		setup, err = stored.SelfService(ctx, source, plane)
	}
	if err != nil {
		return nil, err
	}
	return NewSettings(mesh, setup)
}

func assumeSettings(plane string, pods []corev1.Pod) (*Settings, error) {
	mesh, err := config.DefaultMesh(plane)
	if err != nil {
		return nil, err
	}
	standIn := "the defaults"
	for i := range pods {
		pod := &pods[i]
		_, domain, named := strings.Cut(meshpod.Setting(pod, "IDENTITY_LOCAL_NAME"), ".serviceaccount.identity."+plane+".")
		if named && pod.Labels[names.LabelNamespace] == plane {
			mesh.IdentityTrustDomain = domain
			mesh.ClusterNetworks = cmp.Or(meshpod.Setting(pod, "POLICY_CLUSTER_NETWORKS"), mesh.ClusterNetworks)
			standIn = "those that the proxies started with"
			break
		}
	}
	s, err := NewSettings(mesh, nil)
	if err != nil {
		return nil, err
	}
	s.Assumed = fmt.Sprintf("You may not read the ConfigMap %s/%s, so the mesh's settings are taken to be %s, "+
		"and its scope to be the whole cluster.", plane, names.MeshConfigMap, standIn)
	return s, nil
}
