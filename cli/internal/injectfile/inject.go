package injectfile

import (
	"context"
	"maps"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const (
	enabled  = "enabled"
	disabled = "disabled"
)

// Options say how to inject.
type Options struct {
	// Annotations are set on each pod, and may include linkerd.io/inject.
	Annotations map[string]string
	// Install, if set, is the control plane that the pods will join.
	Install *Install
	// Manual writes the sidecar of Install, rather than ask the webhook for it.
	Manual bool
	// Namespace is that of objects that name none, if it is known.
	Namespace string
	Format    Format
}

type injection struct {
	Options
	allowedEnv []string
	injector   *inject.Injector
	neighbours
	// assumed says that a warning rests on the default install.
	assumed atomic.Bool
}

// Inject adds the workloads and namespaces of the files to the mesh.
func Inject(ctx context.Context, files []input.File, options Options) (*Result, error) {
	documents, err := split(files)
	if err != nil {
		return nil, err
	}
	in := &injection{Options: options, neighbours: neighboursOf(documents, options.Namespace)}
	if options.Install != nil {
		in.allowedEnv, in.injector = options.Install.mesh.Proxy.AllowedEnv, options.Install.injector
	} else if in.injector, err = defaultInjector(); err != nil {
		return nil, err
	}
	result, err := process(ctx, files, documents, options.Format, func(o *object) {
		switch path, isWorkload := o.templatePath(); {
		case isWorkload:
			in.workload(ctx, o, path)
		case o.isCore("Namespace"):
			in.namespace(o)
		case o.isCore("Service"):
			in.service(o)
		default:
			for _, path := range o.nestedTemplates(func(_ string, set bool) bool { return !set }) {
				o.warnings = append(o.warnings,
					"inject does not know this kind; to mesh its pods, add "+names.Inject+": enabled to "+path+".metadata.annotations")
			}
		}
	})
	if err == nil && in.assumed.Load() {
		result.Report += assumedDefaults
	}
	return result, err
}

// injectValue returns an object's own linkerd.io/inject. The annotation outranks the label.
func injectValue(meta metav1.ObjectMeta) (value string, set bool) {
	if value, set = meta.Annotations[names.Inject]; !set {
		value, set = meta.Labels[names.Inject]
	}
	return value, set
}

// optIn returns the annotations to set on an object that should ask for a proxy.
func optIn(meta metav1.ObjectMeta, chosen map[string]string) map[string]string {
	annotations := map[string]string{}
	if _, asks := injectValue(meta); !asks {
		annotations[names.Inject] = enabled
	}
	maps.Copy(annotations, chosen)
	return annotations
}

func (in *injection) workload(ctx context.Context, o *object, path []string) {
	if len(path) > 0 {
		for _, problem := range inject.CheckMetadata(metadataOf(o.value), inject.OnWorkload, nil) {
			o.warnings = append(o.warnings, problem.String())
		}
	}
	template := o.value.Get(path...)
	if template == nil {
		o.skip("it has no " + strings.Join(path, "."))
		return
	}
	if !template.Is(yamledit.Map) {
		o.fail(path, "%s must be a map", strings.Join(path, "."))
		return
	}
	meta := metadataOf(template)
	if value, _ := injectValue(meta); value == disabled {
		o.skip(names.Inject + " is disabled")
		return
	}
	namespace := o.namespace(in.Namespace)
	if in.Manual {
		in.writeSidecar(ctx, o, path, namespace)
		return
	}
	if !o.annotate(path, optIn(meta, in.Annotations)) {
		return
	}
	pod, err := outlinePod(o.value.Get(path...))
	if err != nil {
		o.fail(path, "%v", err)
		return
	}
	if !o.obey(path, inject.Decide(pod, metav1.ObjectMeta{Name: namespace})) {
		o.value = o.value.With(template, path...)
		return
	}
	o.report(path, inject.CheckMetadata(pod.ObjectMeta, inject.OnPod, in.allowedEnv))
	in.preview(ctx, o, path, namespace)
}

// outlinePod returns as much of a pod as inject.Decide reads.
func outlinePod(template *yamledit.Value) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metadataOf(template)}
	return pod, kjson.Unmarshal(outline(template).Get("spec").JSON(), &pod.Spec)
}

// annotate reports whether it could set the annotations on the part at path.
func (o *object) annotate(path []string, annotations map[string]string) bool {
	if !o.quoted(path) {
		return false
	}
	patch, err := inject.Annotate(only(o.part(path), "metadata").JSON(), annotations)
	return o.patch(path, patch, err)
}

// obey reports whether the pod at path gets a proxy. It is a fault if one that should cannot.
func (o *object) obey(path []string, decision inject.Decision) bool {
	switch decision.Skip {
	case inject.NotSkipped:
		o.outcome = "injected"
		return true
	case inject.SkipInjected:
		o.skip(decision.Reason + ", which keeps its version, settings and trust anchors; to refresh it, pass the manifest through " +
			"'linkerd uninject - | linkerd inject --manual -', with the flags that it was injected with")
	case inject.SkipDisabled, inject.SkipNamespace, inject.SkipControlPlane:
		o.skip(decision.Reason)
	case inject.SkipInvalidValue:
		o.report(path, []inject.Problem{{Key: names.Inject, Message: strings.TrimPrefix(decision.Reason, names.Inject+": ")}})
	default:
		o.fail(path, "cannot be injected: %s. To leave it out of the mesh, give its pod the annotation %s: disabled", decision.Reason, names.Inject)
	}
	return false
}

func (in *injection) namespace(o *object) {
	original, meta := o.value, metadataOf(o.value)
	if in.Manual {
		o.skip("--manual changes only workloads")
		return
	}
	if value, _ := injectValue(meta); value == disabled {
		o.skip(names.Inject + " is disabled")
		return
	}
	annotations := optIn(meta, in.Annotations)
	// Some flags are for pods alone.
	for _, problem := range inject.CheckMetadata(metav1.ObjectMeta{Annotations: annotations}, inject.OnNamespace, nil) {
		delete(annotations, problem.Key)
		o.warnings = append(o.warnings, problem.Key+" applies only to pods, so it is not set here")
	}
	if !o.annotate(nil, annotations) {
		return
	}
	meta = metadataOf(o.value)
	if decision := inject.Decide(&corev1.Pod{}, meta); decision.Skip == inject.SkipNamespace {
		o.value = original
		o.skip(decision.Reason)
		return
	}
	o.outcome = "injected"
	o.report(nil, inject.CheckMetadata(meta, inject.OnNamespace, in.allowedEnv))
}

// service sets opaque ports, which clients look for on the Service.
func (in *injection) service(o *object) {
	if ports, chosen := in.Annotations[inject.AnnotationOpaquePorts]; chosen && o.annotate(nil, map[string]string{inject.AnnotationOpaquePorts: ports}) {
		o.outcome = "annotated"
	}
	problems := inject.CheckMetadata(metadataOf(o.value), inject.OnService, nil)
	for i := range problems {
		// The others are misplaced, and do no harm here.
		problems[i].Advisory = problems[i].Key != inject.AnnotationOpaquePorts
	}
	o.report(nil, problems)
}
