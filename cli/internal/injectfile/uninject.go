package injectfile

import (
	"context"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// Uninject takes out of the files what Inject or the webhook put in.
func Uninject(ctx context.Context, files []input.File, format Format) (*Result, error) {
	documents, err := split(files)
	if err != nil {
		return nil, err
	}
	return process(ctx, files, documents, format, func(o *object) {
		switch path, isWorkload := o.templatePath(); {
		case isWorkload && o.value.Get(path...).Is(yamledit.Map):
			o.uninject(path)
		case o.isCore("Namespace"), o.isCore("Service") && o.value.Get("metadata", "annotations", inject.AnnotationOpaquePorts) != nil:
			o.uninject(nil)
		}
	})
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
	if value, asks := wish(metadataOf(o.value.Get(path...))); asks && value != disabled {
		o.warnings = append(o.warnings, "it still asks for a proxy with "+names.Inject+" as a label; remove that by hand")
	}
}
