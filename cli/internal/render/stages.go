package render

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// Setup renders one control plane's setup stage, without the shared objects.
func Setup(namespace string, as config.Stored, choices values.Tree, mode config.CAMode, material values.SetupPKI) (objects.List, error) {
	keys, err := values.ToTree(material)
	if err != nil {
		return nil, err
	}
	derived := values.Tree{"namespace": namespace, "webhookCA": string(mode), "pki": keys}
	return Release{Chart: SetupChart, Namespace: namespace, Stored: as, Choices: choices, Derived: derived}.Render()
}

// ControlPlane returns the chart with the owner's choices, and with what follows from the admin's.
func ControlPlane(setup *config.Setup, choices values.Tree) Release {
	derived := values.Tree{"webhookCA": string(setup.CAMode), "selfService": !setup.HasWebhook(), "apiExtension": len(setup.Extensions()) > 0}
	if _, chosen := choices["cniEnabled"]; !chosen {
		derived["cniEnabled"] = setup.CNIEnabled
	}
	if _, chosen := choices["webhookHostNetwork"]; !chosen {
		derived["webhookHostNetwork"] = setup.WebhookHostNetwork
	}
	return Release{Chart: controlPlaneChart, Namespace: setup.Namespace, Choices: choices, Derived: derived}
}

// CNI returns the release of the CNI stage.
func CNI(namespace string, as config.Stored, choices values.Tree) Release {
	return Release{Chart: cniChart, Namespace: namespace, Stored: as, Choices: choices, Derived: values.Tree{"namespace": namespace}}
}

// StoredCNI returns the release that the CNI stage's record describes. Only admins can write its namespace, so the record is trusted.
func StoredCNI(ctx context.Context, state stored.Source, namespace string) (Release, error) {
	record, err := stored.CNI(ctx, state, namespace)
	if err != nil {
		return Release{}, err
	}
	choices, err := StoredChoices(values.SchemaOf[values.CNI](), record.Stored)
	return CNI(namespace, record.Stored, choices), err
}

// ExpectedCNI returns the CNI stage that the record in a namespace stands for. With none there, the error is NotFound.
func ExpectedCNI(ctx context.Context, state stored.Source, namespace string) (objects.List, error) {
	release, err := StoredCNI(ctx, state, namespace)
	if err != nil {
		return nil, err
	}
	return release.Render()
}

// CNISettings returns the values that the installed CNI stage runs with, and its record.
func CNISettings(ctx context.Context, state stored.Source, namespace string) (*values.CNI, config.Stored, error) {
	release, err := StoredCNI(ctx, state, namespace)
	if err != nil {
		return nil, config.Stored{}, err
	}
	settings, err := Resolve[values.CNI](release)
	return settings, release.Stored, err
}

// ExpectedSetup returns the shared objects and the setup stage that a record stands for, without keys.
func ExpectedSetup(record *config.Setup) (objects.List, error) {
	choices, err := StoredChoices(values.SchemaOf[values.Setup](), record.Stored)
	if err != nil {
		return nil, err
	}
	shared, err := Release{Chart: SharedChart, Stored: record.Stored}.Render()
	// A self-service control plane has no setup stage of its own, and keeps running without the ConfigMap in kube-public.
	if err != nil || !record.HasWebhook() && record.Namespace != names.PublicNamespace {
		return shared, err
	}
	own, err := Setup(record.Namespace, record.Stored, choices, record.CAMode,
		values.SetupPKI{CABundle: record.CABundle, CACross: record.CACross})
	return append(shared, own...), err
}

// WithheldBindings returns the bindings that --no-rbac kept out of a setup stage.
func WithheldBindings(record *config.Setup) (objects.List, error) {
	choices, err := StoredChoices(values.SchemaOf[values.Setup](), record.Stored)
	if err != nil || !record.NoRBAC {
		return nil, err
	}
	choices["createRBAC"] = true
	list, err := Setup(record.Namespace, config.Stored{}, choices, record.CAMode, values.SetupPKI{})
	return list.Filter(func(object *unstructured.Unstructured) bool {
		return strings.HasSuffix(object.GetKind(), "RoleBinding")
	}), err
}

// ExpectedControlPlane returns the control-plane stage that the records stand for, without keys or trust roots.
func ExpectedControlPlane(setup *config.Setup, record *config.ControlPlane) (objects.List, error) {
	choices, err := StoredChoices(values.SchemaOf[values.ControlPlane](), record.Stored)
	if err != nil {
		return nil, err
	}
	release := ControlPlane(setup, choices)
	release.Stored, release.Derived["profilesByJob"] = record.Stored, false
	return release.Render()
}

// Sample returns a stage as an install with no flags would render it, without keys.
func Sample(namespace string, name names.Stage) (objects.List, error) {
	setup := &config.Setup{Namespace: namespace, CAMode: config.CAGenerated, Scope: config.ScopeCluster}
	if name == names.StageControlPlane {
		return ExpectedControlPlane(setup, &config.ControlPlane{})
	}
	return ExpectedSetup(setup)
}

// StoredChoices returns the choices in a record, checked against this version's schema.
func StoredChoices(schema values.Schema, record config.Stored) (values.Tree, error) {
	choices, err := values.ToTree(record.Choices)
	if err == nil {
		choices, err = schema.Check(choices)
	}
	if err != nil {
		return nil, fmt.Errorf("the choices stored by version %s are not valid for this CLI: %w", record.Version, err)
	}
	return choices, nil
}
