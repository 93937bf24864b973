// Package snapshot reads the cluster for one pass of the checks, and knows which commands repair its install.
package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sversion "k8s.io/apimachinery/pkg/version"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// A Snapshot is the cluster as one pass of the checks sees it. Each fact is read once, when a check first asks for it.
type Snapshot struct {
	Options

	Client    *cluster.Client
	ClientErr error
	// Target is the cluster that fixes are printed for.
	Target remedy.Target
	// fetched holds a reader for each key that Memo was asked for.
	fetched *sync.Map

	ServerVersion    func() (*k8sversion.Info, error)
	Skew             func() (time.Duration, error)
	AllNamespaces    func() ([]metav1.ObjectMeta, error)
	MutatingWebhooks func() ([]admissionv1.MutatingWebhookConfiguration, error)
	Plan             func() (*Plan, error)

	Setup         func() (*config.Setup, error)
	ControlPlane  func() (*config.ControlPlane, error)
	Mesh          func() (*config.Mesh, error)
	ExpectedSetup func() (objects.List, error)
	ExpectedPlane func() (objects.List, error)
	ExpectedCNI   func() (objects.List, error)
	// PlanePods are all pods in the control plane's namespace that have not finished.
	PlanePods func() ([]corev1.Pod, error)
	Replicas  func() ([]*Replica, error)

	Services    func() ([]corev1.Service, error)
	DataPlane   func() *PodIndex
	Policy      func() *PolicyIndex
	Unready     func() ([]string, error)
	Workloads   func() ([]WorkloadMeta, error)
	TrustGroups func() ([]TrustGroup, error)
}

// New returns a snapshot that has read nothing yet.
func New(ctx context.Context, client *cluster.Client, target remedy.Target, options Options) *Snapshot {
	s := &Snapshot{Options: options, Client: client, Target: target, fetched: &sync.Map{}}
	s.ServerVersion = once(ctx, client.Ping)
	s.Skew = once(ctx, s.measureSkew)
	s.AllNamespaces = once(ctx, func(ctx context.Context) ([]metav1.ObjectMeta, error) {
		return s.ListMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", metav1.ListOptions{})
	})
	s.MutatingWebhooks = once(ctx, func(ctx context.Context) ([]admissionv1.MutatingWebhookConfiguration, error) {
		list, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
	s.Plan = once(ctx, s.readPlan)
	s.Setup = once(ctx, func(ctx context.Context) (*config.Setup, error) { return s.RecordOf(ctx, s.Namespace) })
	s.ControlPlane = once(ctx, func(ctx context.Context) (*config.ControlPlane, error) {
		return stored.ControlPlane(ctx, s, s.Namespace)
	})
	s.Mesh = once(ctx, func(ctx context.Context) (*config.Mesh, error) { return stored.Mesh(ctx, s, s.Namespace) })
	s.ExpectedSetup = once(ctx, s.renderSetup)
	s.ExpectedPlane = once(ctx, s.renderPlane)
	s.ExpectedCNI = once(ctx, s.renderCNI)
	s.PlanePods = once(ctx, s.readPlanePods)
	s.Replicas = once(ctx, s.readReplicas)
	s.Services = sync.OnceValues(func() ([]corev1.Service, error) {
		return InScope(s, func(namespace string) ([]corev1.Service, error) { return s.ListServices(ctx, namespace) })
	})
	s.DataPlane = sync.OnceValue(func() *PodIndex { return s.readDataPlane(ctx) })
	s.Policy = sync.OnceValue(func() *PolicyIndex { return s.readPolicy(ctx) })
	s.Unready = once(ctx, s.unreadyNames)
	s.Workloads = once(ctx, s.readWorkloads)
	s.TrustGroups = once(ctx, s.readTrustGroups)
	return s
}

// measureSkew returns how far this machine's clock is ahead of the API server's, at the least.
func (s *Snapshot) measureSkew(ctx context.Context) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		s.Client.Discovery().RESTClient().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return 0, err
	}
	sent := s.Clock.Now()
	response, err := s.Client.HTTP.Do(request)
	if err != nil {
		return 0, fmt.Errorf("asking the API server for the time: %w", err)
	}
	defer response.Body.Close()
	date, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return 0, finding.Unverifiedf("the API server sent no Date header")
	}
	// The header was written between sending and now, and is cut to the second.
	return max(sent.Sub(date)-time.Second, 0) + min(s.Clock.Since(date), 0), nil
}

// Now is the cluster's time, by which certificates are judged there.
func (s *Snapshot) Now() time.Time {
	skew, _ := s.Skew()
	return s.Clock.Now().Add(-skew)
}

// ForNamespace returns the same cluster as the checks of another control plane see it.
func (s *Snapshot) ForNamespace(ctx context.Context, namespace string) *Snapshot {
	options := s.Options
	options.Namespace = namespace
	return New(ctx, s.Client, s.Target, options)
}

// IsObject returns a predicate that matches one object.
func IsObject(kind, namespace, name string) func(*unstructured.Unstructured) bool {
	return func(object *unstructured.Unstructured) bool {
		return object.GetKind() == kind && object.GetNamespace() == namespace && object.GetName() == name
	}
}

// CustomResources returns the JSON of the users' objects of a kind, in the namespaces of the scope.
func (s *Snapshot) CustomResources(ctx context.Context, kind kinds.Kind) ([]json.RawMessage, error) {
	return InScope(s, func(namespace string) ([]json.RawMessage, error) {
		var list struct{ Items []json.RawMessage }
		body, err := s.Client.CoreV1().RESTClient().Get().AbsPath("/apis", kind.Group.Name, kind.Versions[0]).Namespace(namespace).
			Resource(kind.Resource()).Param("labelSelector", "!"+names.LabelStage).SetHeader("Accept", "application/json").Do(ctx).Raw()
		if apierrors.IsNotFound(err) {
			return nil, finding.Skipf("%s are not served", kind.Group.Noun)
		}
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		return list.Items, err
	})
}

// ListServices returns the Services of one namespace.
func (s *Snapshot) ListServices(ctx context.Context, namespace string) ([]corev1.Service, error) {
	list, err := s.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing services: %w", err)
	}
	return list.Items, nil
}

// WithWebhook returns the setup record, or skips a check that is about what only a setup stage has.
func (s *Snapshot) WithWebhook() (*config.Setup, error) {
	setup, err := s.Setup()
	if err == nil && !setup.HasWebhook() {
		return nil, finding.Skipf("a self-service install has no webhook")
	}
	return setup, err
}

// CRD returns the live CustomResourceDefinition of a kind.
func (s *Snapshot) CRD(ctx context.Context, kind kinds.Kind) (*unstructured.Unstructured, error) {
	definition := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	return s.Get(ctx, objects.Reference(definition, "", string(kind.ID)))
}

func once[T any](ctx context.Context, read func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return read(ctx) })
}

// Get implements stored.Source. The object is shared, and must not be changed.
func (s *Snapshot) Get(ctx context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return Memo(s, objects.Describe(reference), func() (*unstructured.Unstructured, error) { return s.Client.Get(ctx, reference) })
}

// Memo calls read once in a pass for each key. It lets checks share a fact that the snapshot itself does not hold.
func Memo[T any](s *Snapshot, key string, read func() (T, error)) (T, error) {
	first, _ := s.fetched.LoadOrStore(key, sync.OnceValues(read))
	return first.(func() (T, error))()
}

// CoreObject returns a reference to an object of the core API group.
func CoreObject(kind, namespace, name string) *unstructured.Unstructured {
	return objects.Reference(corev1.SchemeGroupVersion.WithKind(kind), namespace, name)
}

// LiveAs returns the live counterpart of an object. If there is none, the check that asks is skipped, as another reports that.
func LiveAs[T any](ctx context.Context, s *Snapshot, reference *unstructured.Unstructured) (*T, error) {
	live, err := s.Get(ctx, reference)
	if apierrors.IsNotFound(err) {
		return nil, finding.Skipf("%s is missing", objects.Describe(reference))
	}
	if err != nil {
		return nil, err
	}
	return objects.As[T](live)
}

// RecordOf returns the admin's record, or its copy to a user who may not read that.
// A self-service install has only the copy, and before that only the admin's public note.
func (s *Snapshot) RecordOf(ctx context.Context, namespace string) (*config.Setup, error) {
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

// ListMetadata lists only the metadata of a resource.
func (s *Snapshot) ListMetadata(
	ctx context.Context, resource schema.GroupVersionResource, namespace string, options metav1.ListOptions,
) ([]metav1.ObjectMeta, error) {
	list, err := s.Client.Metadata.Resource(resource).Namespace(namespace).List(ctx, options)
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

// OfKind returns the objects of one kind.
func OfKind(list objects.List, kind string) objects.List {
	return list.Filter(func(object *unstructured.Unstructured) bool { return object.GetKind() == kind })
}
