package cluster

import (
	"net/http"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"example.com/linkerd/internal/typed"
)

// Groups has typed clients for the built-in resources that the CLI uses, spelt as client-go spells them. The generated clients would
// add two megabytes of verbs and resources that it never calls: Helm's templates call methods by name, so the linker keeps them all.
type Groups struct {
	server                                                                *discovery.DiscoveryClient
	admissionregistration, apps, authorization, batch, core, slices, rbac rest.Interface
}

func newGroups(config *rest.Config, client *http.Client) (g *Groups, err error) {
	g = &Groups{}
	for version, into := range map[schema.GroupVersion]*rest.Interface{
		admissionv1.SchemeGroupVersion:     &g.admissionregistration,
		appsv1.SchemeGroupVersion:          &g.apps,
		authorizationv1.SchemeGroupVersion: &g.authorization,
		batchv1.SchemeGroupVersion:         &g.batch,
		corev1.SchemeGroupVersion:          &g.core,
		discoveryv1.SchemeGroupVersion:     &g.slices,
		rbacv1.SchemeGroupVersion:          &g.rbac,
	} {
		own := *config
		own.GroupVersion, own.APIPath, own.NegotiatedSerializer = &version, "/apis", scheme.Codecs.WithoutConversion()
		if version.Group == corev1.GroupName {
			own.APIPath = "/api"
		}
		if *into, err = rest.RESTClientForConfigAndClient(&own, client); err != nil {
			return nil, err
		}
	}
	g.server, err = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	return g, err
}

// Each of these holds the resources of one API group.
type (
	AdmissionregistrationV1 struct{ client rest.Interface }
	AppsV1                  struct{ client rest.Interface }
	AuthorizationV1         struct{ client rest.Interface }
	BatchV1                 struct{ client rest.Interface }
	CoreV1                  struct{ client rest.Interface }
	DiscoveryV1             struct{ client rest.Interface }
	RbacV1                  struct{ client rest.Interface }
)

func (g *Groups) Discovery() *discovery.DiscoveryClient { return g.server }

func (g *Groups) AdmissionregistrationV1() AdmissionregistrationV1 {
	return AdmissionregistrationV1{g.admissionregistration}
}

func (g *Groups) AppsV1() AppsV1                   { return AppsV1{g.apps} }
func (g *Groups) AuthorizationV1() AuthorizationV1 { return AuthorizationV1{g.authorization} }
func (g *Groups) BatchV1() BatchV1                 { return BatchV1{g.batch} }
func (g *Groups) CoreV1() CoreV1                   { return CoreV1{g.core} }
func (g *Groups) DiscoveryV1() DiscoveryV1         { return DiscoveryV1{g.slices} }
func (g *Groups) RbacV1() RbacV1                   { return RbacV1{g.rbac} }

// RESTClient serves the requests that no typed client makes, such as for a subresource.
func (g CoreV1) RESTClient() rest.Interface { return g.client }

type (
	webhooks     = admissionv1.MutatingWebhookConfiguration
	webhooksList = admissionv1.MutatingWebhookConfigurationList
)

func (g AdmissionregistrationV1) MutatingWebhookConfigurations() *typed.Client[webhooks, webhooksList] {
	return typed.New[webhooks, webhooksList](g.client, scheme.ParameterCodec, "mutatingwebhookconfigurations", "")
}

func (g AppsV1) Deployments(namespace string) *typed.Client[appsv1.Deployment, appsv1.DeploymentList] {
	return typed.New[appsv1.Deployment, appsv1.DeploymentList](g.client, scheme.ParameterCodec, "deployments", namespace)
}

func (g BatchV1) Jobs(namespace string) *typed.Client[batchv1.Job, batchv1.JobList] {
	return typed.New[batchv1.Job, batchv1.JobList](g.client, scheme.ParameterCodec, "jobs", namespace)
}

func (g CoreV1) LimitRanges(namespace string) *typed.Client[corev1.LimitRange, corev1.LimitRangeList] {
	return typed.New[corev1.LimitRange, corev1.LimitRangeList](g.client, scheme.ParameterCodec, "limitranges", namespace)
}

func (g CoreV1) Nodes() *typed.Client[corev1.Node, corev1.NodeList] {
	return typed.New[corev1.Node, corev1.NodeList](g.client, scheme.ParameterCodec, "nodes", "")
}

func (g CoreV1) Pods(namespace string) *typed.Client[corev1.Pod, corev1.PodList] {
	return typed.New[corev1.Pod, corev1.PodList](g.client, scheme.ParameterCodec, "pods", namespace)
}

func (g CoreV1) ResourceQuotas(namespace string) *typed.Client[corev1.ResourceQuota, corev1.ResourceQuotaList] {
	return typed.New[corev1.ResourceQuota, corev1.ResourceQuotaList](g.client, scheme.ParameterCodec, "resourcequotas", namespace)
}

func (g CoreV1) Services(namespace string) *typed.Client[corev1.Service, corev1.ServiceList] {
	return typed.New[corev1.Service, corev1.ServiceList](g.client, scheme.ParameterCodec, "services", namespace)
}

func (g DiscoveryV1) EndpointSlices(namespace string) *typed.Client[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList] {
	return typed.New[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](g.client, scheme.ParameterCodec, "endpointslices", namespace)
}

func (g RbacV1) ClusterRoles() *typed.Client[rbacv1.ClusterRole, rbacv1.ClusterRoleList] {
	return typed.New[rbacv1.ClusterRole, rbacv1.ClusterRoleList](g.client, scheme.ParameterCodec, "clusterroles", "")
}

func (g RbacV1) ClusterRoleBindings() *typed.Client[rbacv1.ClusterRoleBinding, rbacv1.ClusterRoleBindingList] {
	return typed.New[rbacv1.ClusterRoleBinding, rbacv1.ClusterRoleBindingList](g.client, scheme.ParameterCodec, "clusterrolebindings", "")
}

func (g RbacV1) RoleBindings(namespace string) *typed.Client[rbacv1.RoleBinding, rbacv1.RoleBindingList] {
	return typed.New[rbacv1.RoleBinding, rbacv1.RoleBindingList](g.client, scheme.ParameterCodec, "rolebindings", namespace)
}

func (g AuthorizationV1) LocalSubjectAccessReviews(namespace string) *typed.Client[authorizationv1.LocalSubjectAccessReview, unlisted] {
	return typed.New[authorizationv1.LocalSubjectAccessReview, unlisted](g.client, scheme.ParameterCodec, "localsubjectaccessreviews", namespace)
}

func (g AuthorizationV1) SelfSubjectAccessReviews() *typed.Client[authorizationv1.SelfSubjectAccessReview, unlisted] {
	return typed.New[authorizationv1.SelfSubjectAccessReview, unlisted](g.client, scheme.ParameterCodec, "selfsubjectaccessreviews", "")
}

func (g AuthorizationV1) SubjectAccessReviews() *typed.Client[authorizationv1.SubjectAccessReview, unlisted] {
	return typed.New[authorizationv1.SubjectAccessReview, unlisted](g.client, scheme.ParameterCodec, "subjectaccessreviews", "")
}

// PodLogs returns the request for a container's log.
func (g CoreV1) PodLogs(namespace, name string, options *corev1.PodLogOptions) *rest.Request {
	return g.client.Get().Namespace(namespace).Resource("pods").Name(name).SubResource("log").VersionedParams(options, scheme.ParameterCodec)
}

// unlisted stands for the list type of a resource that is never stored.
type unlisted = metav1.List
