package harness

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/linkerd/test/clientset"
)

const mastersGroup = "system:masters"

// User is someone with credentials of their own, and a home directory to run commands in.
type User struct {
	// Name is the user's name as the API server and its audit log know it.
	Name string
	// Kubeconfig is the path of the user's kubeconfig file.
	Kubeconfig string
	Config     *rest.Config
	Client     *clientset.Groups
	Dynamic    dynamic.Interface

	home     string
	programs programs
	stdin    string
	env      []string
}

// A Grant binds a ClusterRole in one namespace, or everywhere if Namespace is empty.
type Grant struct{ ClusterRole, Namespace string }

// AdminOf grants the stock admin role in a namespace, which must exist.
func AdminOf(namespace string) Grant { return Grant{ClusterRole: "admin", Namespace: namespace} }

// ViewerOf grants the stock view role in a namespace, which must exist.
func ViewerOf(namespace string) Grant { return Grant{ClusterRole: "view", Namespace: namespace} }

// User makes a user who holds the given grants and nothing else. Users of one name share their grants.
func (c *Cluster) User(t testing.TB, name string, grants ...Grant) *User {
	t.Helper()
	u, err := c.certifiedUser(name)
	must(t, err)
	c.Grant(t, u, grants...)
	return u
}

// OwnerOf makes a user who holds only the admin role in a namespace, and waits until that covers what the shared roles add to it.
func (c *Cluster) OwnerOf(t testing.TB, namespace string) *User {
	t.Helper()
	owner := c.User(t, "owner-"+namespace, AdminOf(namespace))
	owner.AwaitAccess(t, "yes", "create", "serviceprofiles.linkerd.io", "-n", namespace)
	shared, err := c.own.Client.RbacV1().ClusterRoles().List(t.Context(), metav1.ListOptions{LabelSelector: "linkerd.io/stage=shared"})
	must(t, err)
	for _, role := range shared.Items {
		Eventually(t, "the admin role to gain "+role.Name, func() error { return c.holds(t.Context(), owner, &role, namespace) })
	}
	return owner
}

// ExpiredUser makes a user whose client certificate has expired.
func (c *Cluster) ExpiredUser(t testing.TB, name string) *User {
	t.Helper()
	pair, err := c.ca.issue(&x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(-time.Second)})
	must(t, err)
	u, err := c.newUser(name, "", &clientcmdapi.AuthInfo{ClientCertificateData: pair.cert, ClientKeyData: pair.key})
	must(t, err)
	return u
}

// Grant gives a user more roles, and waits until the API server honours them.
func (c *Cluster) Grant(t testing.TB, u *User, grants ...Grant) {
	t.Helper()
	rbac := c.own.Client.RbacV1()
	for _, grant := range grants {
		role, err := rbac.ClusterRoles().Get(t.Context(), grant.ClusterRole, metav1.GetOptions{})
		must(t, err)
		meta := metav1.ObjectMeta{GenerateName: "test-grant-"}
		subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: u.Name}}
		ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}
		if grant.Namespace == "" {
			_, err = rbac.ClusterRoleBindings().Create(t.Context(),
				&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, metav1.CreateOptions{})
		} else {
			_, err = rbac.RoleBindings(grant.Namespace).Create(t.Context(),
				&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, metav1.CreateOptions{})
		}
		must(t, err)
		Eventually(t, u.Name+" to hold "+role.Name, func() error { return c.holds(t.Context(), u, role, grant.Namespace) })
	}
}

// holds samples the role's first rule about resources.
func (c *Cluster) holds(ctx context.Context, u *User, role *rbacv1.ClusterRole, namespace string) error {
	for _, rule := range role.Rules {
		if len(rule.Resources) == 0 {
			continue
		}
		attributes := &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
		}
		if len(rule.ResourceNames) > 0 {
			attributes.Name = rule.ResourceNames[0]
		}
		review, err := c.own.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: u.Name, ResourceAttributes: attributes},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return errors.New("not allowed yet")
		}
		return err
	}
	return nil
}

// ServiceAccount acts as a ServiceAccount, which must exist, through a real token.
func (c *Cluster) ServiceAccount(t testing.TB, namespace, name string) *User {
	t.Helper()
	u, err := c.newUser("system:serviceaccount:"+namespace+":"+name, namespace,
		&clientcmdapi.AuthInfo{Token: c.Token(t, namespace, name)})
	must(t, err)
	return u
}

// Token returns a ServiceAccount's token for the audiences, or for the API server if there are none.
func (c *Cluster) Token(t testing.TB, namespace, name string, audiences ...string) string {
	t.Helper()
	request, err := c.own.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), name,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}, metav1.CreateOptions{})
	must(t, err)
	return request.Status.Token
}

// NoCluster is a user with no kubeconfig at all, and so no clients. It needs no tier.
func NoCluster(t testing.TB) *User {
	t.Helper()
	return &User{Name: "nobody", home: t.TempDir()}
}

func (c *Cluster) certifiedUser(name string, groups ...string) (*User, error) {
	pair, err := c.ca.issue(&x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}})
	if err != nil {
		return nil, err
	}
	return c.newUser(name, "", &clientcmdapi.AuthInfo{ClientCertificateData: pair.cert, ClientKeyData: pair.key})
}

func (c *Cluster) newUser(name, namespace string, credentials *clientcmdapi.AuthInfo) (*User, error) {
	home, err := os.MkdirTemp(c.dir, "home-")
	if err != nil {
		return nil, err
	}
	u := &User{Name: name, Kubeconfig: filepath.Join(home, "kubeconfig"), home: home, programs: c.programs}
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: c.url, CertificateAuthorityData: c.ca.pem()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: credentials},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: name, Namespace: namespace}},
		CurrentContext: "test",
	}
	if err := clientcmd.WriteToFile(kubeconfig, u.Kubeconfig); err != nil {
		return nil, err
	}
	if u.Config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig(); err != nil {
		return nil, err
	}
	u.Config.QPS = -1
	httpClient, err := rest.HTTPClientFor(u.Config)
	if err != nil {
		return nil, err
	}
	if u.Client, err = clientset.New(u.Config, httpClient); err != nil {
		return nil, err
	}
	u.Dynamic, err = dynamic.NewForConfigAndClient(u.Config, httpClient)
	return u, err
}
