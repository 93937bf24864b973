// Package kube is the controllers' Kubernetes client. It knows only the API groups they use:
// client-go's clientset would add every other one to the binary and to its memory.
package kube

import (
	"fmt"
	"net/http"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/linkerd/internal/typed"
)

// A Client reaches one API server.
type Client struct {
	// Config and HTTP serve clients of other kinds, such as the dynamic and metadata ones.
	Config *rest.Config
	HTTP   *http.Client

	Core, Discovery, Authentication, Authorization, AdmissionRegistration, Coordination rest.Interface

	parameters runtime.ParameterCodec
}

// FindConfig reads a kubeconfig file, or with none named, the pod's own credentials.
func FindConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig == "" {
		config, err = rest.InClusterConfig()
	} else {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w; outside one, pass --kubeconfig", err)
	}
	return config, nil
}

// New returns a client for config.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // the API server's own fairness does the limiting, so a burst of pods is not held up here
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configuring the Kubernetes client: %w", err)
	}
	scheme := runtime.NewScheme()
	client := &Client{Config: config, HTTP: httpClient, parameters: runtime.NewParameterCodec(scheme)}
	for _, group := range []struct {
		client   *rest.Interface
		version  schema.GroupVersion
		register func(*runtime.Scheme) error
	}{
		{&client.Core, corev1.SchemeGroupVersion, corev1.AddToScheme},
		{&client.Discovery, discoveryv1.SchemeGroupVersion, discoveryv1.AddToScheme},
		{&client.Authentication, authenticationv1.SchemeGroupVersion, authenticationv1.AddToScheme},
		{&client.Authorization, authorizationv1.SchemeGroupVersion, authorizationv1.AddToScheme},
		{&client.AdmissionRegistration, admissionregistrationv1.SchemeGroupVersion, admissionregistrationv1.AddToScheme},
		{&client.Coordination, coordinationv1.SchemeGroupVersion, coordinationv1.AddToScheme},
	} {
		if err := group.register(scheme); err != nil {
			return nil, err
		}
		groupConfig := *config
		groupConfig.GroupVersion, groupConfig.APIPath = &group.version, "/apis"
		if group.version.Group == "" {
			groupConfig.APIPath = "/api"
		}
		groupConfig.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		if *group.client, err = rest.RESTClientForConfigAndClient(&groupConfig, httpClient); err != nil {
			return nil, err
		}
	}
	return client, nil
}

// Object is a pointer to the API type T.
type Object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

// List is a pointer to the API list type L.
type List[L any] interface {
	*L
	runtime.Object
}

// Resource returns a typed client for one resource of a group of c, such as
// Resource[corev1.Pod, corev1.PodList](c, c.Core, "pods", namespace).
func Resource[T, L any, _ Object[T], _ List[L]](c *Client, group rest.Interface, plural, namespace string) *typed.Client[T, L] {
	return typed.New[T, L](group, c.parameters, plural, namespace)
}

// Secrets returns a client for the Secrets of a namespace.
func (c *Client) Secrets(namespace string) *typed.Client[corev1.Secret, corev1.SecretList] {
	return Resource[corev1.Secret, corev1.SecretList](c, c.Core, "secrets", namespace)
}

// ConfigMaps returns a client for the ConfigMaps of a namespace.
func (c *Client) ConfigMaps(namespace string) *typed.Client[corev1.ConfigMap, corev1.ConfigMapList] {
	return Resource[corev1.ConfigMap, corev1.ConfigMapList](c, c.Core, "configmaps", namespace)
}
