package check

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
	"example.com/linkerd/pkg/podmutation"
)

func (s *subject) planeRecord(ctx context.Context) error {
	_, err := s.plane()
	reinstall := apply("install control-plane", s.Namespace)
	if settings := s.configMap(names.MeshConfigMap); err != nil && s.underHelm(ctx, settings) {
		reinstall = s.helmUpgrade(names.StageControlPlane, settings, nil)
	}
	switch {
	case stored.StateOf(err) == stored.Corrupt:
		return failf("%v; install again with the original flags, which keeps the keys", err).fixedBy(reinstall)
	case apierrors.IsNotFound(err):
		remains, err := s.planeRemains(ctx)
		if err != nil {
			return err
		}
		if remains {
			return failf("ConfigMap %s/%s is missing; install again with the original flags, which keeps the keys", s.Namespace, names.ChoicesConfigMap).fixedBy(reinstall)
		}
		return failf("no control plane is installed in namespace %s; its owner installs it", s.Namespace).fixedBy(reinstall)
	case err != nil:
		return err
	}
	_, err = s.expectedPlane()
	return err
}

// planeRemains looks for what is left of a control plane. It goes by labels, as an external issuer's Secret may precede the first install.
func (s *subject) planeRemains(ctx context.Context) (bool, error) {
	for _, reference := range (objects.List{
		objects.Reference(corev1.SchemeGroupVersion.WithKind("ConfigMap"), s.Namespace, names.MeshConfigMap),
		objects.Reference(corev1.SchemeGroupVersion.WithKind("Secret"), s.Namespace, names.IssuerSecret),
		objects.Reference(appsv1.SchemeGroupVersion.WithKind("Deployment"), s.Namespace, names.Workload(names.Identity)),
	}) {
		if live, err := s.Get(ctx, reference); stored.Unread(err) != nil {
			return false, err
		} else if err == nil && live.GetLabels()[names.LabelStage] == string(names.StageControlPlane) {
			return true, nil
		}
	}
	return false, nil
}

func (s *subject) planeSettings(context.Context) error {
	mesh, err := s.mesh()
	if stored.Absent(err) {
		return failf("%v; running controllers keep their last good settings, and new ones will not start", err).fixedBy(s.repair(names.StageControlPlane))
	}
	if err != nil {
		return err
	}
	if err := mesh.Validate(); err != nil {
		return failf("ConfigMap %s/%s: %v", s.Namespace, names.MeshConfigMap, err).fixedBy(s.repair(names.StageControlPlane))
	}
	return nil
}

func (s *subject) podMutations(ctx context.Context) error {
	expected, err := s.expectedPlane()
	if err != nil {
		return err
	}
	object := expected.Find("ConfigMap", names.PodMutationsConfigMap)
	if object == nil {
		return skipf("the install has no PodMutations")
	}
	live, err := liveAs[corev1.ConfigMap](ctx, s, object)
	if err != nil {
		return err
	}
	_, err = podmutation.ParseConfigMap(live)
	if err == nil {
		return nil
	}
	rendered, _, _ := unstructured.NestedStringMap(object.Object, "data")
	var added []string
	for _, key := range slices.Sorted(maps.Keys(live.Data)) {
		if _, err := podmutation.Parse([]byte(live.Data[key])); err != nil && rendered[key] == "" {
			added = append(added, "/data/"+key)
		}
	}
	return failf("%v; running injectors keep the last good set. Correct the edit, or undo it", err).
		fixedBy(removeFields(object, added)...).fixedBy(s.repair(names.StageControlPlane))
}

func (s *subject) setupVersion(context.Context) error {
	setup, err := s.setup()
	if err != nil {
		return err
	}
	return s.againstCLI(names.StageSetup, setup.Version)
}

// againstCLI compares a stage's release with the one that the user expects.
func (s *subject) againstCLI(stage names.Stage, release string) error {
	expected := strings.TrimPrefix(cmp.Or(s.ExpectedVersion, version.String()), "v")
	switch {
	case release == expected:
		return nil
	case install.Newer(release, version.String()) || expected != version.String():
		return warnf("the %s stage is at %s, not %s; use the CLI of the release you mean to run", stage, release, expected).fixedBy("linkerd version")
	}
	return warnf("the %s stage is at %s, and this CLI at %s", stage, release, expected).fixedBy(s.repair(stage))
}

func (s *subject) planeVersion(ctx context.Context) error {
	st, err := s.stage(names.StageControlPlane)
	if err != nil {
		return err
	}
	if setup, _ := s.setup(); install.Newer(st.release, setup.Version) && setup.HasWebhook() {
		return failf("the control plane, at %s, is newer than its setup stage, at %s, and may lack permissions; a cluster admin upgrades that", st.release, setup.Version).
			fixedBy(s.repair(names.StageSetup))
	}
	if st.otherRelease() != nil {
		return s.againstCLI(st.name, st.release)
	}
	return all(s.againstCLI(st.name, st.release), each(ofKind(st.expected, "Deployment"), func(object *unstructured.Unstructured) error {
		want, err := objects.As[appsv1.Deployment](object)
		if err != nil {
			return err
		}
		live, err := liveAs[appsv1.Deployment](ctx, s, object)
		if err != nil {
			return err
		}
		for _, container := range live.Spec.Template.Spec.Containers {
			for _, wanted := range want.Spec.Template.Spec.Containers {
				// A mirror or a pinned digest is the same release.
				if running, recorded := imageTag(container.Image), imageTag(wanted.Image); wanted.Name == container.Name && running != "" && running != recorded {
					return failf("%s runs %s, and the install is for %s", objects.Describe(object), container.Image, wanted.Image).fixedBy(s.repair(st.name))
				}
			}
		}
		return nil
	}))
}

func imageTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag
}

func (s *subject) planeAlone(context.Context) error {
	setup, err := s.setup()
	if err != nil {
		return err
	}
	if setup.Covers(s.Namespace) {
		return skipf("the namespace is also the mesh's")
	}
	pods, err := s.planePods()
	return all(err, each(pods, func(pod corev1.Pod) error {
		if pod.Labels[names.LabelComponent] != "" {
			return nil
		}
		owner := workloadOf(pod.ObjectMeta)
		return warnf("%s shares the namespace with the CA keys, which whoever deploys it can read; "+
			"deploy it in another namespace, then delete it here", owner).
			fixedBy(owner.kubectl("get") + " -o yaml")
	}))
}

func (s *subject) haFailsClosed(context.Context) error {
	setup, err := s.withWebhook()
	if err != nil {
		return err
	}
	plane, err := s.plane()
	if err != nil {
		return err
	}
	var choices struct{ HighAvailability bool }
	if ha := json.Unmarshal(plane.Choices, &choices) == nil && choices.HighAvailability; !ha {
		return skipf("the install is not highly available")
	}
	if setup.FailClosed || setup.ProxyRequired {
		return nil
	}
	return warnf("when the injector that is called does not answer, pods that ask only by their namespace's annotation start without a proxy; with several replicas, a cluster admin can afford to refuse them").
		fixedBy(s.repair(names.StageSetup, "--ha"))
}
