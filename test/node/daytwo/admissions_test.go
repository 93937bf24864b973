// Package daytwo_test changes a running control plane on a real node, and shows that nobody notices.
package daytwo_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

// A plane is a control plane that meshes only NAME-apps, so that several can share the node.
type plane struct {
	*harness.Cluster

	namespace, apps string
	admin, owner    *harness.User
}

// newPlane installs a control plane, and makes its webhook fail closed once it runs.
func newPlane(t *testing.T, name, caMode string, flags ...string) *plane {
	t.Helper()
	c := harness.Node(t)
	c.ApplyShared(t)
	p := &plane{Cluster: c, namespace: name, apps: c.Namespace(t, name+"-apps"), admin: c.Admin.WithEnv("LINKERD_NAMESPACE=" + name)}
	p.admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces", p.apps, "--webhook-ca", caMode)
	p.owner = c.User(t, name+"-owner", harness.AdminOf(name)).WithEnv("LINKERD_NAMESPACE=" + name)
	harness.Eventually(t, "the owner's pre-checks", func() error { return p.owner.Linkerd(t, "install", "control-plane").Err() })
	p.owner.LinkerdApply(t, append([]string{"install", "control-plane"}, flags...)...)
	p.awaitRollout(t)
	p.admin.LinkerdApply(t, "upgrade", "setup", "--fail-closed")
	return p
}

func (p *plane) awaitRollout(t *testing.T) {
	t.Helper()
	p.owner.Kubectl(t, "-n", p.namespace, "rollout", "status", "deployment", "--timeout", "3m").OK()
}

func (p *plane) green(t *testing.T) {
	t.Helper()
	checktest.Green(t, p.owner, "control-plane")
}

// admit creates one pod that asks for a proxy. No scheduler takes it, so it costs the node nothing.
func (p *plane) admit(ctx context.Context) error {
	pods := p.Admin.Client.CoreV1().Pods(p.apps)
	pod, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "loop-", Annotations: map[string]string{names.Inject: "enabled"}},
		Spec:       corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: harness.BusyboxImage}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if len(pod.Spec.InitContainers) == 0 {
		err = errors.New("the pod got no proxy")
	}
	return errors.Join(err, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}))
}

// underLoad creates pods one after another for as long as change runs. Each must be admitted, with its proxy.
func (p *plane) underLoad(t *testing.T, name string, change func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
		done := make(chan struct{})
		admitted := 0
		go func() {
			defer close(done)
			wait.UntilWithContext(ctx, func(context.Context) {
				if err := p.admit(context.WithoutCancel(ctx)); err != nil {
					t.Errorf("%s, after %d pods: %v", time.Now().Format(time.StampMilli), admitted, err)
					stop()
				}
				admitted++
			}, 50*time.Millisecond)
		}()
		defer func() {
			stop()
			<-done
			t.Logf("%d pods admitted", admitted)
		}()
		change(t)
	})
}
