package snapshot

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const annotationRelease = "meta.helm.sh/release-name"

// Repair returns the command that brings a stage's objects back to what its record says.
func (s *Snapshot) Repair(stage names.Stage, flags ...remedy.Flag) remedy.Command {
	switch stage {
	case names.StageCNI:
		// The record has been read already, so this makes no request.
		if _, record, err := s.CNISettings(context.Background()); err == nil && record.Helm {
			return s.HelmUpgrade(stage, CoreObject("ConfigMap", s.CNINamespace, names.CNIConfigMap), flags)
		}
		return remedy.CNI("upgrade", s.CNINamespace, flags...)
	case names.StageControlPlane:
		if plane, err := s.ControlPlane(); err == nil && plane.Helm {
			return s.HelmUpgrade(stage, CoreObject("ConfigMap", s.Namespace, names.ChoicesConfigMap), flags)
		}
	default:
		if setup, err := s.Setup(); err == nil && setup.Helm {
			return s.HelmUpgrade(stage, objects.Reference(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), "",
				names.Record(s.Namespace)), flags)
		} else if err == nil && !setup.HasWebhook() {
			return remedy.Linkerd("install", "setup", "--data-plane-namespaces", "", "--control-plane-namespaces",
				"").WithFlags(flags...).Apply()
		}
	}
	return remedy.Upgrade(stage, s.Namespace, flags...)
}

// RepairBoth returns the repairs of both stages, in the order that a new webhook CA needs.
func (s *Snapshot) RepairBoth() []remedy.Command {
	return []remedy.Command{s.Repair(names.StageSetup), s.Repair(names.StageControlPlane)}
}

// RestoreNamespace returns the commands that bring an install back, with its recorded scope, after its namespace was deleted.
func (s *Snapshot) RestoreNamespace(setup *config.Setup) []remedy.Command {
	var flags []remedy.Flag
	if setup.CAMode == config.CAGenerated {
		flags = []remedy.Flag{remedy.RotateCA()} // the key went with the namespace
	}
	return []remedy.Command{
		remedy.On("wait --for delete", "Namespace", "", s.Namespace).With("--timeout", "5m"),
		s.Repair(names.StageSetup, flags...), remedy.Install(names.StageControlPlane, s.Namespace),
	}
}

// UnderHelm tells from one of a stage's objects who manages it, for when the stage's record is lost.
func (s *Snapshot) UnderHelm(ctx context.Context, object *unstructured.Unstructured) bool {
	live, err := s.Get(ctx, object)
	return err == nil && live.GetAnnotations()[annotationRelease] != ""
}

// HelmUpgrade returns the Helm form of a repair, for the release that owns record.
func (s *Snapshot) HelmUpgrade(stage names.Stage, record *unstructured.Unstructured, flags []remedy.Flag) remedy.Command {
	var owner map[string]string
	// The record has been read already, so this makes no request.
	if live, err := s.Get(context.Background(), record); err == nil {
		owner = live.GetAnnotations()
		if owner[annotationRelease] == "" && live.GetLabels()["app.kubernetes.io/managed-by"] != "Helm" {
			return remedy.HelmTemplate(stage, cmp.Or(record.GetNamespace(), s.Namespace), flags...)
		}
		if slices.ContainsFunc(live.GetManagedFields(), appliedByHelm) {
			flags = append([]remedy.Flag{remedy.ForceConflicts()}, flags...)
		}
	}
	release, namespace := cmp.Or(owner[annotationRelease], "RELEASE"), cmp.Or(owner["meta.helm.sh/release-namespace"], "NAMESPACE")
	return remedy.HelmUpgrade(stage, release, namespace, flags...)
}

// appliedByHelm recognizes a release that Helm 4 applies server-side. One that Helm 3 installed stays client-side under Helm 4.
func appliedByHelm(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply && strings.HasPrefix(entry.Manager, "helm")
}

// Reinject returns the command that gives a workload the sidecar that a new pod would get now.
func (s *Snapshot) Reinject(g PodGroup) remedy.Command {
	pod := g.Pods[0]
	if setup, err := s.Setup(); err == nil && !setup.HasWebhook() && pod.Labels[names.LabelNamespace] == "" {
		return remedy.Rewrite(pod, remedy.Linkerd("inject", "-l", s.Namespace, "--manual", "-"))
	}
	return remedy.Renew(pod, s.DataPlane().Namespaces[pod.Namespace].Annotations)
}
