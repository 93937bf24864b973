// Package injectfile adds the workloads of manifests to the mesh, and takes them out again, in the user's own text.
package injectfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/yamledit"
)

const (
	// maxFaults keeps the error for a wholly wrong input readable.
	maxFaults = 20
	// maxMarks bounds the time that all the files take, as yamledit.MaxMarks bounds the memory of one document.
	maxMarks = 5 * yamledit.MaxMarks
)

// A Format is a way to print the result.
type Format string

// The formats.
const (
	AsWritten Format = ""
	YAML      Format = "yaml"
	JSON      Format = "json"
)

// A Result is the edited input.
type Result struct {
	Manifest []byte
	// Report has a line for each object and each warning.
	Report string
}

// A document is one section of a file, which is edited apart from all the others.
type document struct {
	file    *input.File
	section yamledit.Section

	text   string
	isJSON bool
	report strings.Builder
	faults []string
	// kindless counts the objects that were reported by their line, which is not free to find.
	kindless int
}

func split(files []input.File) (documents []*document, err error) {
	marks := 0
	for i := range files {
		if marks += yamledit.Marks(files[i].Text); marks > maxMarks {
			return nil, fmt.Errorf("the input up to %s passes the limit of %d line ends and punctuation marks; give less at a time", files[i].Name, maxMarks)
		}
		for _, section := range yamledit.Split(files[i].Text) {
			documents = append(documents, &document{file: &files[i], section: section})
		}
		if len(documents) > yamledit.MaxDocuments {
			return nil, fmt.Errorf("the input up to %s passes the limit of %d documents; give fewer at a time", files[i].Name, yamledit.MaxDocuments)
		}
	}
	return documents, nil
}

// process applies change to every object. Any fault fails it all, so that no half of a manifest is ever applied.
func process(ctx context.Context, files []input.File, documents []*document, format Format, change func(*object)) (*Result, error) {
	var workers sync.WaitGroup
	var next atomic.Int64
	// Large documents take turns, so that memory does not grow with the number of cores.
	room := semaphore.NewWeighted(yamledit.MaxMarks)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(documents)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				weight := int64(min(len(documents[i].section.Text), yamledit.MaxMarks))
				if room.Acquire(ctx, weight) == nil {
					documents[i].edit(format, change)
					room.Release(weight)
				}
			}
		})
	}
	if workers.Wait(); ctx.Err() != nil {
		return nil, ctx.Err()
	}

	var report strings.Builder
	var faults []string
	for _, d := range documents {
		report.WriteString(d.report.String())
		faults = append(faults, d.faults...)
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more", len(faults)-maxFaults))
	}
	if len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, "\n       "))
	}
	if report.Len() == 0 {
		report.WriteString("Warning: the input holds no object\n")
	}
	result := &Result{Manifest: join(documents), Report: report.String()}
	var err error
	if len(files) == 1 && format == AsWritten {
		result.Manifest, err = files[0].Encode(result.Manifest)
	}
	return result, err
}

func (d *document) edit(format Format, change func(*object)) {
	parsed, err := d.section.Parse()
	if err != nil {
		d.faults = append(d.faults, fmt.Sprintf("%s: %v", d.file.Name, err))
		return
	}
	want := parsed.Value()
	if !want.Is(yamledit.Null) {
		want = mapObjects(&object{value: want}, func(o *object) { d.editObject(parsed, o, change) })
	}
	if len(d.faults) > 0 {
		return
	}
	d.isJSON = format == JSON || format == AsWritten && d.section.IsJSON
	switch {
	case format == JSON && want.Is(yamledit.Null):
	case format == JSON && (!d.section.IsJSON || d.section.HasSeparator()):
		var indented bytes.Buffer
		err = json.Indent(&indented, want.JSON(), "", "  ")
		d.text = indented.String() + "\n"
	case format == YAML && d.section.IsJSON:
		d.text = "---\n" + want.YAML()
	default:
		d.text, err = parsed.Rewrite(want, optional)
	}
	if err != nil {
		d.faults = append(d.faults, fmt.Sprintf("%s: %v", d.file.Name, err))
	}
}

func (d *document) editObject(parsed *yamledit.Document, o *object, change func(*object)) {
	o.outcome = "skipped"
	switch {
	case !o.value.Is(yamledit.Map):
		o.fail(nil, "not a Kubernetes object, which is a map with an apiVersion and a kind")
	case o.kind == "" && d.kindless >= maxFaults:
		o.skip("it has no kind")
	case o.kind == "":
		d.kindless++
		o.skip(fmt.Sprintf("the one at line %d of %s has no kind", parsed.Line(o.path...), d.file.Name))
	default:
		change(o)
	}
	// A List may have thousands of faults, and finding a line is not free.
	for _, fault := range o.faults {
		text := ""
		if len(d.faults) < maxFaults {
			text = fmt.Sprintf("%s: line %d: %s: %s", d.file.Name, parsed.Line(fault.path...), o, fault.cause)
		}
		d.faults = append(d.faults, text)
	}
	fmt.Fprintf(&d.report, "%s %s\n", o, o.outcome)
	for _, warning := range o.warnings {
		fmt.Fprintf(&d.report, "Warning: %s: %s\n", o, warning)
	}
}

// join makes one stream that kubectl can read: a run of JSON objects if there is nothing else, and otherwise YAML documents.
func join(documents []*document) []byte {
	manyFiles := len(documents) > 0 && documents[0].file != documents[len(documents)-1].file
	separate := manyFiles && slices.ContainsFunc(documents, func(d *document) bool { return !d.isJSON || strings.HasPrefix(d.text, "---") })
	size := 0
	for _, d := range documents {
		size += len(d.text) + len("\n---\n")
	}
	out := make([]byte, 0, size)
	for i, d := range documents {
		startsFile := i > 0 && d.file != documents[i-1].file
		needsSeparator := separate && (startsFile || d.isJSON || i == 0 && strings.HasPrefix(strings.TrimSpace(d.text), "{"))
		if (startsFile || needsSeparator) && len(out) > 0 && out[len(out)-1] != '\n' {
			out = append(out, '\n')
		}
		if needsSeparator && !strings.HasPrefix(d.text, "---") {
			out = append(out, "---\n"...)
		}
		out = append(out, d.textFor(separate)...)
	}
	return out
}

// textFor writes out again the JSON that has escapes which YAML lacks, if it goes among YAML documents.
func (d *document) textFor(yamlStream bool) string {
	if yamlStream && d.isJSON && (strings.Contains(d.text, `\/`) || strings.Contains(strings.ToLower(d.text), `\ud`)) {
		if value, err := yamledit.ParseValue([]byte(d.text)); err == nil {
			return value.YAML()
		}
	}
	return d.text
}
