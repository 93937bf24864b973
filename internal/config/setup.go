package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
)

// Format is the version of the stored records that this build writes.
const Format = 1

// ErrTooNew marks a record in the format of a later release.
var ErrTooNew = errors.New("the record is from a newer release")

// A CAMode says who makes and rotates the webhook CA.
type CAMode string

// The CA modes.
const (
	CAGenerated   CAMode = "generated"
	CAController  CAMode = "controller"
	CACertManager CAMode = "cert-manager"
)

// A Scope says how much of the cluster a control plane may see.
type Scope string

// The scopes.
const (
	// ScopeCluster covers every namespace that is not excluded.
	ScopeCluster Scope = "cluster"
	// ScopeNamespaces covers the listed namespaces.
	ScopeNamespaces Scope = "namespaces"
	// ScopeLockdown covers the control plane's own namespace, and grants nothing outside it.
	ScopeLockdown Scope = "lockdown"
	// ScopeSelfService is ScopeLockdown with no setup stage of its own, and so no webhook.
	ScopeSelfService Scope = "self-service"
)

// Stored begins every record.
type Stored struct {
	Format int `json:"format"`
	// Version is the release that rendered the record.
	Version string `json:"version"`
	// Helm says that a Helm release manages the stage.
	Helm bool `json:"helm,omitempty"`
	// Choices are the values that the user set, without defaults or keys.
	Choices json.RawMessage `json:"choices"`
}

// Setup is the record of the setup stage.
type Setup struct {
	Stored

	Namespace string `json:"namespace"`
	CAMode    CAMode `json:"caMode"`
	// CABundle is the PEM that the webhooks trust in CAGenerated mode: the current CA, then any not yet retired.
	CABundle string `json:"caBundle,omitempty"`
	// CACross is the current CA's certificate as signed by the one before it, until that one is retired.
	CACross string `json:"caCross,omitempty"`
	Scope   Scope  `json:"scope"`
	// DataPlaneNamespaces are the meshed namespaces, unless the scope is ScopeCluster.
	DataPlaneNamespaces []string `json:"dataPlaneNamespaces,omitempty"`
	// ExcludedNamespaces are never sent to a webhook.
	ExcludedNamespaces []string `json:"excludedNamespaces,omitempty"`
	FailClosed         bool     `json:"failClosed,omitempty"`
	// ProxyRequired says that an admission policy refuses a pod that its namespace's annotation should have given a proxy.
	ProxyRequired bool `json:"proxyRequired,omitempty"`
	// WebhookHostNetwork says that the components which the API server calls run on the host network.
	WebhookHostNetwork bool `json:"webhookHostNetwork,omitempty"`
	// NoRBAC says that the admin binds the roles in their own way.
	NoRBAC      bool `json:"noRBAC,omitempty"`
	NoNamespace bool `json:"noNamespace,omitempty"`
	CNIEnabled  bool `json:"cniEnabled,omitempty"`
	Viz         bool `json:"viz,omitempty"`
	Tap         bool `json:"tap,omitempty"`
}

// ControlPlane is the record of the control-plane stage.
type ControlPlane struct {
	Stored
}

// Watched returns the namespaces that the controllers watch; a single empty name means all.
func (s *Setup) Watched() []string {
	if s.Scope == ScopeCluster {
		return []string{corev1.NamespaceAll}
	}
	return s.DataPlaneNamespaces
}

// Covers reports whether pods in namespace can join this mesh.
func (s *Setup) Covers(namespace string) bool {
	if s.Scope == ScopeCluster {
		return namespace != s.Namespace && !slices.Contains(s.ExcludedNamespaces, namespace)
	}
	return slices.Contains(s.DataPlaneNamespaces, namespace)
}

// Overlap returns a namespace that both control planes would act in, or "*" if they share the whole cluster.
// One that covers the other's own namespace overlaps it too, as it could change the pods that hold its keys.
func (s *Setup) Overlap(other *Setup) (namespace string, overlaps bool) {
	if s.Scope == ScopeCluster && other.Scope == ScopeCluster {
		return "*", true
	}
	for _, pair := range [][2]*Setup{{s, other}, {other, s}} {
		for _, name := range append([]string{pair[0].Namespace}, pair[0].DataPlaneNamespaces...) {
			if pair[1].Covers(name) {
				return name, true
			}
		}
	}
	return "", false
}

// HasWebhook reports whether the API server calls the injector.
func (s *Setup) HasWebhook() bool { return s.Scope != ScopeSelfService }

// ParseSetup reads the linkerd-setup ConfigMap.
func ParseSetup(configMap *corev1.ConfigMap) (*Setup, error) {
	setup, err := ParseRecord(configMap.Data[names.SetupKey])
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", configMap.Namespace, configMap.Name, err)
	}
	return setup, nil
}

// ParseRecord reads a setup record from its JSON.
func ParseRecord(text string) (*Setup, error) {
	setup := &Setup{}
	if err := parseStored(text, setup, &setup.Stored); err != nil {
		return nil, err
	}
	if !slices.Contains([]Scope{ScopeCluster, ScopeNamespaces, ScopeLockdown, ScopeSelfService}, setup.Scope) {
		return nil, fmt.Errorf("the record has the unknown scope %q", setup.Scope)
	}
	if !slices.Contains([]CAMode{CAGenerated, CAController, CACertManager}, setup.CAMode) {
		return nil, fmt.Errorf("the record has the unknown CA mode %q", setup.CAMode)
	}
	return setup, nil
}

// ParseControlPlane reads the linkerd-config ConfigMap.
func ParseControlPlane(configMap *corev1.ConfigMap) (*ControlPlane, error) {
	record := &ControlPlane{}
	if err := parseStored(configMap.Data[names.ChoicesKey], record, &record.Stored); err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", configMap.Namespace, configMap.Name, err)
	}
	return record, nil
}

func parseStored(text string, record any, stored *Stored) error {
	// The format is read alone first, because a later one may give any other field another type.
	var header struct {
		Format  int `json:"format"`
		Version any `json:"version"`
	}
	if json.Unmarshal([]byte(text), &header) == nil && header.Format > Format {
		return fmt.Errorf("%w: it has format %d (written by version %.40q), and this build reads format %d",
			ErrTooNew, header.Format, fmt.Sprint(header.Version), Format)
	}
	if err := json.Unmarshal([]byte(text), record); err != nil {
		return fmt.Errorf("the record is not valid JSON: %w", err)
	}
	if stored.Format != Format {
		return fmt.Errorf("the record has format %d (written by version %q), and this build reads format %d", stored.Format, stored.Version, Format)
	}
	return nil
}
