// Package clientset has a client for each API group that the tests use.
// The whole of client-go's would add most of a minute to a cold build.
package clientset

import (
	"cmp"
	"net/http"

	"k8s.io/client-go/discovery"
	admissionregistrationv1 "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1 "k8s.io/client-go/kubernetes/typed/discovery/v1"
	rbacv1 "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
)

type Groups struct {
	server                *discovery.DiscoveryClient
	admissionregistration *admissionregistrationv1.AdmissionregistrationV1Client
	apps                  *appsv1.AppsV1Client
	authorization         *authorizationv1.AuthorizationV1Client
	batch                 *batchv1.BatchV1Client
	core                  *corev1.CoreV1Client
	discovery             *discoveryv1.DiscoveryV1Client
	rbac                  *rbacv1.RbacV1Client
}

func New(config *rest.Config, client *http.Client) (*Groups, error) {
	g := &Groups{}
	var errs [8]error
	g.server, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	g.admissionregistration, errs[1] = admissionregistrationv1.NewForConfigAndClient(config, client)
	g.apps, errs[2] = appsv1.NewForConfigAndClient(config, client)
	g.authorization, errs[3] = authorizationv1.NewForConfigAndClient(config, client)
	g.batch, errs[4] = batchv1.NewForConfigAndClient(config, client)
	g.core, errs[5] = corev1.NewForConfigAndClient(config, client)
	g.discovery, errs[6] = discoveryv1.NewForConfigAndClient(config, client)
	g.rbac, errs[7] = rbacv1.NewForConfigAndClient(config, client)
	return g, cmp.Or(errs[:]...)
}

func (g *Groups) Discovery() *discovery.DiscoveryClient { return g.server }

func (g *Groups) AdmissionregistrationV1() admissionregistrationv1.AdmissionregistrationV1Interface {
	return g.admissionregistration
}

func (g *Groups) AppsV1() appsv1.AppsV1Interface { return g.apps }

func (g *Groups) AuthorizationV1() authorizationv1.AuthorizationV1Interface { return g.authorization }

func (g *Groups) BatchV1() batchv1.BatchV1Interface { return g.batch }

func (g *Groups) CoreV1() corev1.CoreV1Interface { return g.core }

func (g *Groups) DiscoveryV1() discoveryv1.DiscoveryV1Interface { return g.discovery }

func (g *Groups) RbacV1() rbacv1.RbacV1Interface { return g.rbac }
