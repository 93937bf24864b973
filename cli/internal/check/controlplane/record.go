package controlplane

import (
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/podmutation"
)

func planeRecord(ctx context.Context, s *snapshot.Snapshot) error {
	_, err := s.ControlPlane()
	reinstall := remedy.Install(names.StageControlPlane, s.Namespace)
	if settings := snapshot.CoreObject("ConfigMap", s.Namespace, names.MeshConfigMap); err != nil && s.UnderHelm(ctx, settings) {
		reinstall = s.HelmUpgrade(names.StageControlPlane, settings, nil)
	}
	switch {
	case stored.StateOf(err) == stored.Corrupt:
		return finding.Failf("%v; install again with the original flags, which keeps the keys", err).FixedBy(reinstall)
	case apierrors.IsNotFound(err):
		remains, err := planeRemains(ctx, s)
		if err != nil {
			return err
		}
		if remains {
			return finding.Failf("ConfigMap %s/%s is missing; install again with the original flags, which keeps the keys", s.Namespace,
				names.ChoicesConfigMap).FixedBy(reinstall)
		}
		return finding.Failf("no control plane is installed in namespace %s; its owner installs it", s.Namespace).FixedBy(reinstall)
	case err != nil:
		return err
	}
	_, err = s.ExpectedPlane()
	return err
}

// planeRemains looks for what is left of a control plane. It goes by labels, as an external issuer's Secret may precede the first install.
func planeRemains(ctx context.Context, s *snapshot.Snapshot) (bool, error) {
	for _, reference := range (objects.List{
		snapshot.CoreObject("ConfigMap", s.Namespace, names.MeshConfigMap),
		snapshot.CoreObject("Secret", s.Namespace, names.IssuerSecret),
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

func planeSettings(_ context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if stored.Absent(err) {
		return finding.Failf("%v; running controllers keep their last good settings, and new ones will not start", err).
			FixedBy(s.Repair(names.StageControlPlane))
	}
	if err != nil {
		return err
	}
	if err := mesh.Validate(); err != nil {
		return finding.Failf("ConfigMap %s/%s: %v", s.Namespace, names.MeshConfigMap, err).FixedBy(s.Repair(names.StageControlPlane))
	}
	return nil
}

func podMutations(ctx context.Context, s *snapshot.Snapshot) error {
	expected, err := s.ExpectedPlane()
	if err != nil {
		return err
	}
	object := expected.Find("ConfigMap", names.PodMutationsConfigMap)
	if object == nil {
		return finding.Skipf("the install has no PodMutations")
	}
	live, err := snapshot.LiveAs[corev1.ConfigMap](ctx, s, object)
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
	return finding.Failf("%v; running injectors keep the last good set. Correct the edit, or undo it", err).
		FixedBy(remedy.RemoveFields(object, added)...).FixedBy(s.Repair(names.StageControlPlane))
}

func planeVersion(ctx context.Context, s *snapshot.Snapshot) error {
	st, err := s.RenderedStage(names.StageControlPlane)
	if err != nil {
		return err
	}
	if setup, _ := s.Setup(); snapshot.NewerRelease(st.Release, setup.Version) && setup.HasWebhook() {
		return finding.Failf("the control plane, at %s, is newer than its setup stage, at %s, and may lack permissions; "+
			"a cluster admin upgrades that", st.Release, setup.Version).
			FixedBy(s.Repair(names.StageSetup))
	}
	if st.OtherRelease() != nil {
		return stages.AgainstCLI(s, st.Name, st.Release)
	}
	return finding.All(stages.AgainstCLI(s, st.Name, st.Release),
		finding.Each(snapshot.OfKind(st.Expected, "Deployment"), func(object *unstructured.Unstructured) error {
			want, err := objects.As[appsv1.Deployment](object)
			if err != nil {
				return err
			}
			live, err := snapshot.LiveAs[appsv1.Deployment](ctx, s, object)
			if err != nil {
				return err
			}
			for _, container := range live.Spec.Template.Spec.Containers {
				for _, wanted := range want.Spec.Template.Spec.Containers {
					// A mirror or a pinned digest is the same release.
					if running, recorded := imageTag(container.Image),
						imageTag(wanted.Image); wanted.Name == container.Name && running != "" && running != recorded {
						return finding.Failf("%s runs %s, and the install is for %s", objects.Describe(object), container.Image,
							wanted.Image).
							FixedBy(s.Repair(st.Name))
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

func planeAlone(_ context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	if setup.Covers(s.Namespace) {
		return finding.Skipf("the namespace is also the mesh's")
	}
	pods, err := s.PlanePods()
	return finding.All(err, finding.Each(pods, func(pod corev1.Pod) error {
		if pod.Labels[names.LabelComponent] != "" {
			return nil
		}
		owner := snapshot.WorkloadOf(pod.ObjectMeta)
		return finding.Warnf("%s shares the namespace with the CA keys, which whoever deploys it can read; "+
			"deploy it in another namespace, then delete it here", owner).
			FixedBy(owner.Kubectl("get").With("-o", "yaml"))
	}))
}
