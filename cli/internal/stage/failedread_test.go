package stage_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/controlplane"
	setupstage "example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/names"
)

// A flaky source fails one read, counted from 1.
type flaky struct {
	stored.Source

	failing, reads int
	failed         string
}

func (f *flaky) Get(ctx context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if f.reads++; f.reads == f.failing {
		f.failed = objects.Describe(reference)
		return nil, errors.New("etcdserver: leader changed")
	}
	return f.Source.Get(ctx, reference)
}

func TestAFailedReadOpensNoGuard(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "--data-plane-namespaces", "a", "--default-inbound-policy", "deny")
	setup := func(r stage.Request) error {
		_, _, err := setupstage.Render(t.Context(), setupstage.Request{Request: r})
		return err
	}
	controlPlane := func(saved stored.Source, choices values.Tree) func(stage.Request) error {
		return func(r stage.Request) error {
			r.Choices = choices
			_, err := controlplane.Render(t.Context(), controlplane.Request{Request: r, Setup: saved})
			return err
		}
	}
	for name, test := range map[string]struct {
		state result
		run   func(stage.Request) error
	}{
		"a wider scope":        {installed.without(names.Record("linkerd")), setup},
		"lost choices":         {installed.without(names.ChoicesConfigMap), controlPlane(nil, nil)},
		"another trust domain": {installed, controlPlane(nil, values.Tree{"identityTrustDomain": "other.example"})},
		"a stale setup":        {installed, controlPlane(stored.Manifests(linkerd(t, "install", "setup").objects()), nil)},
	} {
		state := stored.Manifests(test.state.objects())
		// The last round has no read left to fail, and shows that the guard refuses.
		for failing := 1; ; failing++ {
			source := &flaky{Source: state, failing: failing}
			if test.run(stage.Request{Namespace: "linkerd", State: source, Now: time.Now()}) == nil {
				t.Errorf("%s passed when read %d (%s) failed", name, failing, source.failed)
			}
			if source.failed == "" {
				break
			}
		}
	}
}
