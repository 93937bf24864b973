package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// A plan holds the objects that someone is about to apply.
type plan struct {
	stage   names.Stage
	objects objects.List
	// assumed says that the objects are those of an install with no flags.
	assumed bool
}

// Preflight runs the pre-install checks on the objects that a stage is about to print.
// The error holds the cause and the fix of each check that failed. Warnings and refused reads do not fail it.
func Preflight(ctx context.Context, client *cluster.Client, namespace string, stage names.Stage, objs objects.List) error {
	options := Options{Categories: []Category{Pre}, Namespace: namespace, Clock: clock.RealClock{}}
	s := newSubject(ctx, client, options)
	s.plan = func() (*plan, error) { return &plan{stage: stage, objects: objs}, nil }
	var text strings.Builder
	result := s.attempt(ctx, selected(options)).report
	aim(result, client.Target)
	for _, failure := range result.With(report.Error) {
		text.WriteString(failure.Text(report.Style{}))
	}
	if text.Len() == 0 {
		return nil
	}
	return fmt.Errorf("the pre-install checks failed (--skip-checks prints the manifests regardless):\n%s", strings.TrimSuffix(text.String(), "\n"))
}

// installing reports whether the run is about an install to come.
func (s *subject) installing() bool { return slices.Contains(s.Categories, Pre) }

// records returns the records of the control planes that the plan sets up.
func (p *plan) records() []*config.Setup {
	var records []*config.Setup
	for _, object := range p.objects {
		if record, err := config.ParseRecord(object.GetAnnotations()[names.AnnotationRecord]); err == nil {
			records = append(records, record)
		}
	}
	return records
}

func (s *subject) preFailClosed(ctx context.Context) error {
	plan, err := s.plan()
	if err != nil {
		return err
	}
	closed := slices.DeleteFunc(plan.records(), func(record *config.Setup) bool { return !record.FailClosed })
	if len(closed) == 0 {
		return skipf("no webhook is about to fail closed")
	}
	return each(closed, func(record *config.Setup) error {
		name := names.Workload(names.Injector)
		if slices.ContainsFunc(plan.objects, is("Deployment", record.Namespace, name)) {
			return nil // the same apply starts it
		}
		// A repair must go through even while the injector is down.
		if current, err := s.recordOf(ctx, record.Namespace); stored.Unread(err) != nil || err == nil && current.FailClosed {
			return err
		}
		injector, err := s.client.AppsV1().Deployments(record.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && injector.Status.ReadyReplicas == 0 {
			return failf("no injector is running in namespace %s, so --fail-closed would refuse every new pod in its scope; leave the flag out until the control plane is up, then run", record.Namespace).
				fixedBy(apply("upgrade setup", record.Namespace, "--fail-closed"))
		}
		return err
	})
}
