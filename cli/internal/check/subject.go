package check

import (
	"context"
	"fmt"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sversion "k8s.io/apimachinery/pkg/version"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
)

// A subject is the cluster as one pass of the checks sees it. Each fact is read once, when a check first asks for it.
type subject struct {
	Options

	client    *cluster.Client
	clientErr error

	serverVersion    func() (*k8sversion.Info, error)
	skew             func() (time.Duration, error)
	allNamespaces    func() ([]metav1.ObjectMeta, error)
	mutatingWebhooks func() ([]admissionv1.MutatingWebhookConfiguration, error)
	plan             func() (*plan, error)
	setup            func() (*config.Setup, error)
}

func once[T any](ctx context.Context, read func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return read(ctx) })
}

func newSubject(ctx context.Context, client *cluster.Client, options Options) *subject {
	s := &subject{Options: options, client: client}
	s.serverVersion = once(ctx, client.Ping)
	s.skew = once(ctx, s.measureSkew)
	s.allNamespaces = once(ctx, func(ctx context.Context) ([]metav1.ObjectMeta, error) {
		return s.listMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", metav1.ListOptions{})
	})
	s.mutatingWebhooks = once(ctx, func(ctx context.Context) ([]admissionv1.MutatingWebhookConfiguration, error) {
		list, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
	s.setup = once(ctx, func(ctx context.Context) (*config.Setup, error) { return s.recordOf(ctx, s.Namespace) })
	return s
}

// recordOf returns the admin's record, or its copy to a user who may not read that.
func (s *subject) recordOf(ctx context.Context, namespace string) (*config.Setup, error) {
	record, err := stored.Record(ctx, s.client, namespace)
	if apierrors.IsForbidden(err) {
		return stored.SetupCopy(ctx, s.client, namespace)
	}
	return record, err
}

func (s *subject) listMetadata(ctx context.Context, resource schema.GroupVersionResource, namespace string, options metav1.ListOptions) ([]metav1.ObjectMeta, error) {
	list, err := s.client.Metadata.Resource(resource).Namespace(namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", resource.Resource, err)
	}
	items := make([]metav1.ObjectMeta, len(list.Items))
	for i := range list.Items {
		items[i] = list.Items[i].ObjectMeta
		items[i].ManagedFields = nil
	}
	return items, nil
}
