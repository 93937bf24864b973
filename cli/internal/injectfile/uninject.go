package injectfile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const unreadNamespace = "Note: not every workload's Namespace could be read. One that has " + names.Inject + ": enabled " +
	"gives its new pods a proxy all the same, unless they have " + names.Inject + ": disabled.\n"

// UninjectOptions say how to uninject.
type UninjectOptions struct {
	Format Format
	// Cluster, if set, is asked whether a workload's namespace will mesh it again.
	Cluster stored.Source
	// Namespace is that of objects that name none, if it is known.
	Namespace string
}

type removal struct {
	UninjectOptions
	neighbours
	live namespaceReader
	// unread says that the namespace of some workload is not known.
	unread atomic.Bool
}

// Uninject takes out of the files what Inject or the webhook put in.
func Uninject(ctx context.Context, files []input.File, options UninjectOptions) (*Result, error) {
	documents, err := split(files)
	if err != nil {
		return nil, err
	}
	r := &removal{UninjectOptions: options, neighbours: neighboursOf(documents, options.Namespace)}
	r.live.source = options.Cluster
	result, err := process(ctx, files, documents, options.Format, func(o *object) {
		switch path, isWorkload := o.templatePath(); {
		case isWorkload && o.value.Get(path...).Is(yamledit.Map):
			r.workload(ctx, o, path)
		case o.isCore("Namespace"), o.isCore("Service") && o.value.Get("metadata", "annotations", inject.AnnotationOpaquePorts) != nil:
			o.uninject(nil)
		default:
			for _, path := range o.nestedTemplates(func(value string, set bool) bool { return set && value != disabled }) {
				o.warnings = append(o.warnings, "uninject does not know this kind; remove "+names.Inject+" from "+path+".metadata by hand")
			}
		}
	})
	if err == nil && r.unread.Load() {
		result.Report += unreadNamespace
	}
	return result, err
}

func (r *removal) workload(ctx context.Context, o *object, path []string) {
	before := o.value.Get(path...)
	o.uninject(path)
	pod := metadataOf(o.value.Get(path...))
	if lost := lostSettings(metadataOf(before), pod); proxyOf(before.Get("spec")) != nil && len(lost) > 0 {
		o.warnings = append(o.warnings, "these settings went with its proxy: "+strings.Join(lost, ", ")+
			"; if you inject it again, repeat the flags that set any of them")
	}
	if _, decides := injectValue(pod); decides || len(o.faults) > 0 {
		return
	}
	namespace, known := r.namespaceAfterwards(ctx, o.namespace(r.Namespace))
	if !known {
		r.unread.Store(true)
		return
	}
	typed, err := outlinePod(o.value.Get(path...))
	if err == nil && inject.Decide(typed, namespace).Skip == inject.NotSkipped {
		o.outcome = "stays in the mesh"
		o.warnings = append(o.warnings, fmt.Sprintf("its namespace %s has %s, so the webhook gives its new pods a proxy; "+
			"to take it out of the mesh, give its pod the annotation %[2]s: disabled", namespace.Name, names.Inject))
	}
}

// namespaceAfterwards returns a namespace as it will be once the result is applied.
func (r *removal) namespaceAfterwards(ctx context.Context, name string) (meta metav1.ObjectMeta, known bool) {
	written, defined := r.namespaces[name]
	if _, decides := injectValue(written); decides {
		if written.Annotations[names.Inject] != disabled {
			written.Annotations = nil
		}
		return written, true
	}
	if r.Cluster == nil || name == "" {
		return written, defined
	}
	// An apply leaves the labels and annotations that the input does not mention.
	meta, _, err := r.live.read(ctx, name)
	return meta, err == nil || defined
}

// lostSettings returns the settings of the proxy that a pod had before, and has no longer.
func lostSettings(before, after metav1.ObjectMeta) (lost []string) {
	for _, key := range slices.Sorted(maps.Keys(before.Annotations)) {
		value := before.Annotations[key]
		isSetting := strings.HasPrefix(key, "config.") && strings.Contains(key, ".linkerd.io/") || key == names.Inject && value != enabled
		switch {
		case !isSetting || after.Annotations[key] == value:
		case strings.Contains(key, "env"):
			// A variable's value may be a token.
			lost = append(lost, key)
		default:
			lost = append(lost, fmt.Sprintf("%s=%q", key, value))
		}
	}
	return lost
}

func (o *object) uninject(path []string) {
	patch, err := inject.Remove(outline(o.part(path)).JSON())
	if !o.patch(path, patch, err) {
		return
	}
	if len(patch) > 0 {
		o.outcome = "uninjected"
	}
	// A selector may depend on a label, so that is the user's to remove.
	if value, asks := injectValue(metadataOf(o.value.Get(path...))); asks && value != disabled {
		o.outcome = "stays in the mesh"
		o.warnings = append(o.warnings, "it still asks for a proxy with "+names.Inject+" as a label; remove that by hand")
	}
}
