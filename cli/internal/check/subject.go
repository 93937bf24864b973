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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sversion "k8s.io/apimachinery/pkg/version"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
)

// A subject is the cluster as one pass of the checks sees it. Each fact is read once, when a check first asks for it.
type subject struct {
	Options

	client    *cluster.Client
	clientErr error
	// fetched holds a reader for each object that Get was asked for.
	fetched *sync.Map

	serverVersion    func() (*k8sversion.Info, error)
	skew             func() (time.Duration, error)
	allNamespaces    func() ([]metav1.ObjectMeta, error)
	mutatingWebhooks func() ([]admissionv1.MutatingWebhookConfiguration, error)
	plan             func() (*plan, error)

	setup         func() (*config.Setup, error)
	plane         func() (*config.ControlPlane, error)
	mesh          func() (*config.Mesh, error)
	expectedSetup func() (objects.List, error)
	expectedPlane func() (objects.List, error)
	expectedCNI   func() (objects.List, error)
	// planePods are all pods in the control plane's namespace that have not finished.
	planePods func() ([]corev1.Pod, error)
	replicas  func() ([]*replica, error)

	services  func() (map[string]*corev1.Service, error)
	dataPlane func() *dataPlane
	unready   func() ([]string, error)
	workloads func() ([]declared, error)
	trust     func() ([]trustGroup, error)

	issuerProblem func() error
}

func once[T any](ctx context.Context, read func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return read(ctx) })
}

func newSubject(ctx context.Context, client *cluster.Client, options Options) *subject {
	s := &subject{Options: options, client: client, fetched: &sync.Map{}}
	s.serverVersion = once(ctx, client.Ping)
	s.skew = once(ctx, s.measureSkew)
	s.allNamespaces = once(ctx, func(ctx context.Context) ([]metav1.ObjectMeta, error) {
		return s.listMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", metav1.ListOptions{})
	})
	s.mutatingWebhooks = once(ctx, func(ctx context.Context) ([]admissionv1.MutatingWebhookConfiguration, error) {
		list, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
	s.plan = once(ctx, s.readPlan)
	s.setup = once(ctx, func(ctx context.Context) (*config.Setup, error) { return s.recordOf(ctx, s.Namespace) })
	s.plane = once(ctx, func(ctx context.Context) (*config.ControlPlane, error) {
		return stored.ControlPlane(ctx, s, s.Namespace)
	})
	s.mesh = once(ctx, func(ctx context.Context) (*config.Mesh, error) { return stored.Mesh(ctx, s, s.Namespace) })
	s.expectedSetup = once(ctx, s.renderSetup)
	s.expectedPlane = once(ctx, s.renderPlane)
	s.expectedCNI = once(ctx, s.renderCNI)
	s.planePods = once(ctx, s.readPlanePods)
	s.replicas = once(ctx, s.readReplicas)
	s.services = once(ctx, s.readServices)
	s.dataPlane = sync.OnceValue(func() *dataPlane { return s.readDataPlane(ctx) })
	s.unready = once(ctx, s.unreadyNames)
	s.workloads = once(ctx, s.readWorkloads)
	s.trust = once(ctx, s.readTrustGroups)
	s.issuerProblem = sync.OnceValue(func() error { return s.readIssuerProblem(ctx) })
	return s
}

// Get implements stored.Source. The object is shared, and must not be changed.
func (s *subject) Get(ctx context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	type reader = func() (*unstructured.Unstructured, error)
	read, _ := s.fetched.LoadOrStore(objects.Describe(reference), sync.OnceValues(func() (*unstructured.Unstructured, error) {
		return s.client.Get(ctx, reference)
	}))
	return read.(reader)()
}

// liveAs returns the live counterpart of an object. If there is none, the check that asks is skipped, as another reports that.
func liveAs[T any](ctx context.Context, s *subject, reference *unstructured.Unstructured) (*T, error) {
	live, err := s.Get(ctx, reference)
	if apierrors.IsNotFound(err) {
		return nil, skipf("%s is missing", objects.Describe(reference))
	}
	if err != nil {
		return nil, err
	}
	return objects.As[T](live)
}

// recordOf returns the admin's record, or its copy to a user who may not read that.
// A self-service install has only the copy, and before that only the admin's public note.
func (s *subject) recordOf(ctx context.Context, namespace string) (*config.Setup, error) {
	record, err := stored.Record(ctx, s, namespace)
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return record, err
	}
	copied, copyErr := stored.SetupCopy(ctx, s, namespace)
	if apierrors.IsNotFound(copyErr) {
		if note, noteErr := stored.SelfService(ctx, s, namespace); note != nil || stored.Unread(noteErr) != nil {
			return note, noteErr
		}
	}
	if apierrors.IsForbidden(err) || stored.Unread(copyErr) != nil || copyErr == nil && copied.Scope == config.ScopeSelfService {
		return copied, copyErr
	}
	return nil, err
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

func (s *subject) configMap(name string) *unstructured.Unstructured {
	return objects.Reference(corev1.SchemeGroupVersion.WithKind("ConfigMap"), s.Namespace, name)
}

func ofKind(list objects.List, kind string) objects.List {
	return list.Filter(func(object *unstructured.Unstructured) bool { return object.GetKind() == kind })
}
