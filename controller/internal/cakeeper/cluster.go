package cakeeper

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"example.com/linkerd/controller/internal/refill"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const bundleField = "caBundle"

// A registration is a cluster-scoped object with caBundle fields. It is edited as raw JSON, so that fields newer than
// this build survive.
type registration struct {
	resource schema.GroupVersionResource
	name     string
	// parents returns the parts of the object that each take a caBundle.
	parents func(object map[string]any) []map[string]any
}

// registrations lists the holders of the bundle.
func registrations(setup *config.Setup) []registration {
	admission := admissionregistrationv1.SchemeGroupVersion
	holders := []registration{
		{admission.WithResource("mutatingwebhookconfigurations"), names.MutatingWebhook(setup.Namespace), clientConfigs},
		{admission.WithResource("validatingwebhookconfigurations"), names.ValidatingWebhook(setup.Namespace), clientConfigs},
	}
	for _, extension := range setup.Extensions() {
		apiServices := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
		holders = append(holders, registration{apiServices, extension.APIService, spec})
	}
	return holders
}

func spec(object map[string]any) []map[string]any {
	if spec, ok := object["spec"].(map[string]any); ok {
		return []map[string]any{spec}
	}
	return nil
}

// SameHolders reports whether a keeper started for one record also suits the other.
func SameHolders(a, b *config.Setup) bool {
	return slices.EqualFunc(registrations(a), registrations(b), func(a, b registration) bool { return a.resource == b.resource && a.name == b.name })
}

func clientConfigs(object map[string]any) []map[string]any {
	var configs []map[string]any
	webhooks, _ := object["webhooks"].([]any)
	for _, entry := range webhooks {
		webhook, _ := entry.(map[string]any)
		if clientConfig, ok := webhook["clientConfig"].(map[string]any); ok {
			configs = append(configs, clientConfig)
		}
	}
	return configs
}

type clusterHolder struct {
	registration

	client dynamic.ResourceInterface
}

func (h clusterHolder) read(ctx context.Context) (held, error) {
	reading := held{name: h.resource.Resource + "/" + h.name}
	object, err := h.client.Get(ctx, h.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return reading, nil
	} else if err != nil {
		return reading, fmt.Errorf("reading %s: %w", reading.name, err)
	}
	parents := h.parents(object.Object)
	for _, parent := range parents {
		encoded, _ := parent[bundleField].(string)
		bundle, _ := base64.StdEncoding.DecodeString(encoded)
		reading.bundles = append(reading.bundles, bundle)
	}
	reading.write = func(ctx context.Context, bundle []byte) error {
		for _, parent := range parents {
			parent[bundleField] = base64.StdEncoding.EncodeToString(bundle)
		}
		_, err := h.client.Update(ctx, object, metav1.UpdateOptions{})
		return err
	}
	return reading, nil
}

// watch calls changed at each change of the object until ctx ends.
func (h clusterHolder) watch(ctx context.Context, changed func()) {
	byName := func(options metav1.ListOptions) metav1.ListOptions {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, h.name).String()
		return options
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return h.client.List(ctx, byName(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return h.client.Watch(ctx, byName(options))
			},
		},
		ObjectType: &unstructured.Unstructured{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		},
	})
	informer.RunWithContext(ctx)
}

type secretStore struct {
	get    func(context.Context, string, metav1.GetOptions) (*corev1.Secret, error)
	writer refill.Writer[*corev1.Secret]
	// last is the metadata to give back to a deleted Secret.
	last metav1.ObjectMeta
}

func (s *secretStore) read(ctx context.Context) (map[string][]byte, func(context.Context, map[string][]byte) error, error) {
	secret, err := s.get(ctx, names.WebhookCASecret, metav1.GetOptions{})
	exists := err == nil
	switch {
	case exists:
		s.last = secret.ObjectMeta
	case apierrors.IsNotFound(err):
		secret = &corev1.Secret{ObjectMeta: s.last}
	default:
		return nil, nil, err
	}
	return secret.Data, func(ctx context.Context, data map[string][]byte) error {
		changed := secret.DeepCopy()
		changed.Data = data
		return s.writer.Write(ctx, changed, exists)
	}, nil
}
