package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/lookup"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/suggest"
)

const (
	// Unapplied is the age of an object that no cluster has yet. It is younger than any that was saved from one.
	Unapplied = math.MaxInt64
	// maxFaults keeps the error for a wholly wrong input readable.
	maxFaults = 20
)

// Files is the Source for manifests. It answers as a cluster would once they were applied.
type Files struct {
	policy     *Policy
	services   []corev1.Service
	namespaces map[string]metav1.ObjectMeta
	workloads  []located
	accounts   lookup.FileAccounts
	notes      []string
}

// A located object knows its file and line, for errors.
type located struct {
	*unstructured.Unstructured

	place string
}

func (l located) wrap(err error) error {
	return fmt.Errorf("%s: %s: %w", l.place, objects.Describe(l.Unstructured), err)
}

// ReadFiles reads manifests, in which an object that names no namespace is in the one given. Every policy object must be valid.
// The mesh's settings are those of the control plane in the namespace plane if the files hold it, and otherwise the defaults.
func ReadFiles(ctx context.Context, files []input.File, namespace, plane string) (*Files, error) {
	all, err := parse(files, namespace)
	if err != nil {
		return nil, err
	}
	f := &Files{namespaces: map[string]metav1.ObjectMeta{}, accounts: lookup.FileAccounts{}}
	var (
		decoded   authz.List
		manifests stored.Manifests
		faults    []error
	)
	for _, object := range all {
		manifests = append(manifests, object.Unstructured)
		next, err := decodeWritten(object.Unstructured)
		if next != nil {
			decoded = append(decoded, next)
		} else if err == nil {
			err = f.add(object)
		}
		if err != nil {
			faults = append(faults, object.wrap(err))
		}
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], fmt.Errorf("and %d more", len(faults)-maxFaults))
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	settings, err := f.readSettings(ctx, manifests, plane)
	if err != nil {
		return nil, err
	}
	f.policy = settings.Of(decoded)
	return f, nil
}

// parse returns the files' objects. As with kubectl apply, the last copy of an object wins.
func parse(files []input.File, namespace string) (all []located, err error) {
	positions := map[string]int{}
	marks := 0
	for _, file := range files {
		if marks += yamledit.Marks(file.Text); marks > yamledit.MaxMarks {
			return nil, fmt.Errorf("the input up to %s passes the limit of %d line ends and punctuation marks; give less at a time",
				file.Name, yamledit.MaxMarks)
		}
		for _, section := range yamledit.Split(file.Text) {
			list, place, err := parseSection(file.Name, section)
			if err != nil {
				return nil, err
			}
			for _, object := range list {
				if object.GetKind() != "Namespace" {
					object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
				}
				key := object.GroupVersionKind().Group + " " + objects.Describe(object)
				if _, seen := positions[key]; !seen {
					positions[key], all = len(all), append(all, located{})
				}
				all[positions[key]] = located{object, place}
			}
		}
	}
	return all, nil
}

func parseSection(file string, section yamledit.Section) (list objects.List, place string, err error) {
	document, err := section.Parse()
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", file, err)
	}
	if document.Value().Is(yamledit.Null) {
		return nil, "", nil
	}
	place = fmt.Sprintf("%s: line %d", file, document.Line())
	if list, err = objects.Decode(document.Value().JSON()); err != nil {
		return nil, "", fmt.Errorf("%s: %w", place, errors.Unwrap(err))
	}
	for _, object := range list {
		// The accessors take a field of the wrong type, such as a namespace that YAML reads as a number, for an empty one.
		if _, err := objects.As[metav1.PartialObjectMetadata](object); err != nil {
			return nil, "", fmt.Errorf("%s: %w; names, labels and annotations must be text, so put numbers and booleans in quotes", place, err)
		}
	}
	return list, place, nil
}

// add keeps an object that is no policy, if it bears on one.
func (f *Files) add(object located) error {
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == schema.GroupKind{Kind: "Namespace"}:
		// With its name wrong, its annotations would be lost, and its workloads taken for unmeshed.
		if len(validation.IsDNS1123Label(object.GetName())) > 0 {
			return errors.New("metadata.name must be at most 63 lower-case letters, digits and hyphens")
		}
		f.namespaces[object.GetName()] = metav1.ObjectMeta{
			Name: object.GetName(), Labels: object.GetLabels(), Annotations: object.GetAnnotations(),
		}
		f.accounts.Add(object.GetName())
	case kind == schema.GroupKind{Kind: "ServiceAccount"}:
		f.accounts.Add(object.GetNamespace(), object.GetName())
	case kind == schema.GroupKind{Kind: "Service"}:
		service, err := objects.As[corev1.Service](object.Unstructured)
		if err != nil {
			return errors.Unwrap(err)
		}
		f.services = append(f.services, *service)
	case slices.Contains([]string{"Pod", "ReplicationController", "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps",
		"ReplicaSet.apps", "Job.batch", "CronJob.batch"}, kind.String()):
		f.workloads = append(f.workloads, object)
		for _, field := range []string{"serviceAccountName", "serviceAccount"} {
			account, _, _ := unstructured.NestedString(object.Object, append(remedy.TemplatePath(kind.Kind), "spec", field)...)
			f.accounts.Add(object.GetNamespace(), account)
		}
	}
	return nil
}

// decodeWritten returns nil for an object that is no policy. It refuses what an API server would refuse, or would read otherwise.
func decodeWritten(written *unstructured.Unstructured) (*kinds.Object, error) {
	gvk := written.GroupVersionKind()
	kind, found := kinds.Find(gvk.Group, gvk.Kind)
	if !found || !slices.Contains(authz.Kinds(), kind.ID) {
		return nil, misspelt(gvk)
	}
	object := Decode(kind, written)
	object.Created = cmp.Or(object.Created, Unapplied)
	if route, ok := object.Spec.(policy.Route); ok {
		parents := authz.MeshParents(route)
		if len(parents) == 0 && gvk.Group == policy.GatewayGroup {
			return object, nil // It is an ingress controller's.
		}
		for _, parent := range parents {
			if err := policy.Parent(parent).ParentMistake(); err != nil {
				return nil, fmt.Errorf("spec.parentRefs: %w", err)
			}
		}
	}
	server, isServer := object.Spec.(*policy.Server)
	switch {
	case !slices.Contains(kind.Versions, gvk.Version):
		return nil, fmt.Errorf("there is no version %q of this kind; use %s", gvk.Version, kind.Versions[0])
	case len(validation.IsDNS1123Subdomain(object.Name))+len(validation.IsDNS1123Label(object.Namespace)) > 0:
		return nil, errors.New("metadata.name and metadata.namespace must be of lower-case letters, digits and hyphens")
	case len(object.UnknownFields) > 0:
		return nil, fmt.Errorf("this kind has no field %s; check the spelling and the indentation", strings.Join(object.UnknownFields, ", "))
	case isServer && server.Spec.AccessPolicy != "" && gvk.Version != kind.Versions[0]:
		return nil, fmt.Errorf("spec.accessPolicy needs the version %s", kind.Versions[0])
	}
	return object, object.Err()
}

// misspelt refuses an object that was meant as policy, since leaving it out could turn a refusal into an approval.
func misspelt(gvk schema.GroupVersionKind) error {
	var known []string
	for _, id := range authz.Kinds() {
		known = append(known, kinds.Get(id).Name)
	}
	switch {
	case slices.Contains(known, gvk.Kind) && (gvk.Group == "" || suggest.Near(gvk.Group, []string{policy.Group}) != "" ||
		strings.Contains(gvk.Group, "linkerd")):
		return fmt.Errorf("the apiVersion %q has no such kind; a GRPCRoute is in %s, and the other kinds of policy are in %s",
			gvk.GroupVersion(), policy.GatewayGroup, policy.Group)
	case gvk.Group == policy.Group, gvk.Group == policy.GatewayGroup && gvk.Kind != "UDPRoute" && suggest.Near(gvk.Kind, known) != "":
		return fmt.Errorf("%s has no such kind%s", gvk.Group, suggest.Hint(gvk.Kind, known))
	}
	return nil
}

func (f *Files) readSettings(ctx context.Context, manifests stored.Manifests, plane string) (*Settings, error) {
	if _, err := stored.Mesh(ctx, manifests, plane); stored.StateOf(err) != stored.Missing {
		return ReadSettings(ctx, manifests, plane, nil)
	}
	if other := objects.List(manifests).Find("ConfigMap", names.MeshConfigMap); other != nil {
		return nil, fmt.Errorf("the files hold a control plane for the namespace %s; name it with --linkerd-namespace", other.GetNamespace())
	}
	mesh, err := config.DefaultMesh(plane)
	if err != nil {
		return nil, err
	}
	f.notes = append(f.notes, "The files hold no control plane, so the mesh is taken to have the default settings; "+
		"to use yours, add the output of 'linkerd install control-plane'.")
	return NewSettings(mesh, nil)
}

// Notes implements Source.
func (f *Files) Notes() []string { return f.notes }

// Workload implements Source.
func (f *Files) Workload(ctx context.Context, target inspect.Target) (*Workload, error) {
	pods, err := f.Pods(ctx, target)
	if err := cmp.Or(err, f.policy.Settings.checkMembers(pods)); err != nil {
		return nil, err
	}
	return &Workload{Target: target, Pods: pods, Policy: f.policy, Around: Surroundings{Services: f.services}, accounts: f.accounts}, nil
}
