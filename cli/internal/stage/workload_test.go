package stage_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
)

func deployments(t *testing.T, args ...string) (all []*appsv1.Deployment) {
	t.Helper()
	for _, object := range linkerd(t, args...).objects() {
		if object.GetKind() == "Deployment" {
			all = append(all, must(objects.As[appsv1.Deployment](object)))
		}
	}
	if len(all) == 0 {
		t.Fatal("no Deployment was printed")
	}
	return all
}

func TestReplicasSpreadButCanRollWithNoSpareNode(t *testing.T) {
	t.Parallel()
	for _, deployment := range deployments(t, "install", "--ha") {
		pod := deployment.Spec.Template.Spec
		hard := slices.ContainsFunc(pod.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable != corev1.ScheduleAnyway
		})
		if len(pod.TopologySpreadConstraints) == 0 || hard ||
			pod.Affinity != nil && len(pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
			t.Errorf("%s has %+v and %+v", deployment.Name, pod.TopologySpreadConstraints, pod.Affinity)
		}
	}
}

func TestPodsLearnTheirNamespaceFromTheCluster(t *testing.T) {
	t.Parallel()
	for _, deployment := range deployments(t, "install", "-l", "movable") {
		container := deployment.Spec.Template.Spec.Containers[0]
		asks := slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
			return variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil &&
				variable.ValueFrom.FieldRef.FieldPath == "metadata.namespace"
		})
		if !asks || strings.Contains(container.String(), "movable") {
			t.Errorf("%s has the container %s", deployment.Name, &container)
		}
	}
}

func TestKeysAreOnlyInSecrets(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install")
	others := installed.objects().Filter(func(object *unstructured.Unstructured) bool { return object.GetKind() != "Secret" })
	text := string(must(others.JSON()))
	for _, secret := range []string{names.WebhookCASecret, names.IssuerSecret} {
		key := installed.secret(secret)[corev1.TLSPrivateKeyKey]
		if strings.Contains(text, strings.Split(string(key), "\n")[1]) || strings.Contains(text, base64.StdEncoding.EncodeToString(key)) {
			t.Errorf("the key of %s is also outside a Secret", secret)
		}
	}
}
