package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/test/clientset"
)

func (c *Cluster) startControllerManager() error {
	_, err := c.startDaemon("kube-controller-manager", "--kubeconfig="+c.own.Kubeconfig,
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
		"--service-account-private-key-file=sa.key", "--root-ca-file=ca.crt", "--flex-volume-plugin-dir=volume-plugins")
	return err
}

// awaitControllers waits for what nearly every test needs from the controllers.
func (c *Cluster) awaitControllers() error {
	err := poll(startTimeout, func(ctx context.Context) error {
		admin, err := c.own.Client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
		if err != nil {
			return err
		}
		// This rule comes last: admin has it from edit, which has it from view.
		if !slices.ContainsFunc(admin.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/log") }) {
			return errors.New("the admin role is not aggregated")
		}
		_, err = c.own.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("waiting for the controllers: %w", err)
	}
	return nil
}

// startStandInControllers does the two jobs of kube-controller-manager without which users and
// pods do not work. envtest's programs do not include it, and it is slow to start.
func (c *Cluster) startStandInControllers() {
	ctx, cancel := context.WithCancel(context.Background())
	c.onClose(cancel)
	client := c.own.Client
	go onEachEvent(ctx, client.CoreV1().Namespaces().Watch, func(event watch.Event) error {
		namespace, ok := event.Object.(*corev1.Namespace)
		if !ok || event.Type != watch.Added || namespace.DeletionTimestamp != nil {
			return nil
		}
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		_, err := client.CoreV1().ServiceAccounts(namespace.Name).Create(ctx, account, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	go onEachEvent(ctx, client.RbacV1().ClusterRoles().Watch, func(event watch.Event) error {
		// The many stock roles never change, and the events of admin, edit and view cover them.
		if role, ok := event.Object.(*rbacv1.ClusterRole); !ok || strings.HasPrefix(role.Name, "system:") {
			return nil
		}
		return aggregateRoles(ctx, client)
	})
}

// onEachEvent handles every object and every change until ctx ends. After an error it starts over.
func onEachEvent(ctx context.Context, open func(context.Context, metav1.ListOptions) (watch.Interface, error), handle func(watch.Event) error) {
	for ctx.Err() == nil {
		if watcher, err := open(ctx, metav1.ListOptions{ResourceVersion: "0"}); err == nil {
			for event := range watcher.ResultChan() {
				if handle(event) != nil {
					break
				}
			}
			watcher.Stop()
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func aggregateRoles(ctx context.Context, client *clientset.Groups) error {
	list, err := client.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, role := range list.Items {
		if role.AggregationRule == nil {
			continue
		}
		rules, err := aggregatedRules(&role, list.Items)
		if err != nil {
			return err
		}
		if equality.Semantic.DeepEqual(rules, role.Rules) {
			continue
		}
		role.Rules = rules
		if _, err := client.RbacV1().ClusterRoles().Update(ctx, &role, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func aggregatedRules(role *rbacv1.ClusterRole, all []rbacv1.ClusterRole) ([]rbacv1.PolicyRule, error) {
	var rules []rbacv1.PolicyRule
	for _, term := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&term)
		if err != nil {
			return nil, err
		}
		for _, source := range all {
			if source.Name != role.Name && selector.Matches(labels.Set(source.Labels)) {
				rules = append(rules, source.Rules...)
			}
		}
	}
	return rules, nil
}
