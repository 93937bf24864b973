package install

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// ExpectedSetup returns the shared objects and the setup stage that a record stands for, without keys.
func ExpectedSetup(record *config.Setup) (objects.List, error) {
	choices, err := storedChoices(values.SchemaOf[values.Setup](), record.Stored)
	if err != nil {
		return nil, err
	}
	shared, err := release{chart: sharedChart, stored: record.Stored}.render()
	// A self-service control plane has no setup stage of its own, and runs on without the public note.
	if err != nil || !record.HasWebhook() && record.Namespace != names.PublicNamespace {
		return shared, err
	}
	own, err := renderSetup(record.Namespace, record.Stored, choices, record.CAMode, values.SetupPKI{CABundle: record.CABundle, CACross: record.CACross})
	return append(shared, own...), err
}

// WithheldBindings returns the bindings that --no-rbac kept out of a setup stage.
func WithheldBindings(record *config.Setup) (objects.List, error) {
	choices, err := storedChoices(values.SchemaOf[values.Setup](), record.Stored)
	if err != nil || !record.NoRBAC {
		return nil, err
	}
	choices["createRBAC"] = true
	list, err := renderSetup(record.Namespace, config.Stored{}, choices, record.CAMode, values.SetupPKI{})
	return list.Filter(func(object *unstructured.Unstructured) bool {
		return strings.HasSuffix(object.GetKind(), "RoleBinding")
	}), err
}

// ExpectedControlPlane returns the control-plane stage that the records stand for, without keys or trust roots.
func ExpectedControlPlane(setup *config.Setup, record *config.ControlPlane) (objects.List, error) {
	choices, err := storedChoices(values.SchemaOf[values.ControlPlane](), record.Stored)
	if err != nil {
		return nil, err
	}
	stage := controlPlaneRelease(setup, choices)
	stage.stored, stage.derived["profilesByJob"] = record.Stored, false
	return stage.render()
}

// Sample returns a stage as an install with no flags would render it, without keys.
func Sample(namespace string, stage names.Stage) (objects.List, error) {
	setup := &config.Setup{Namespace: namespace, CAMode: config.CAGenerated, Scope: config.ScopeCluster}
	if stage == names.StageControlPlane {
		return ExpectedControlPlane(setup, &config.ControlPlane{})
	}
	return ExpectedSetup(setup)
}

func storedChoices(schema values.Schema, record config.Stored) (values.Tree, error) {
	choices, err := values.ToTree(record.Choices)
	if err == nil {
		choices, err = schema.Check(choices)
	}
	if err != nil {
		return nil, fmt.Errorf("the choices stored by version %s are not valid for this CLI: %w", record.Version, err)
	}
	return choices, nil
}
