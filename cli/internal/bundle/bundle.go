// Package bundle gathers what a bug report needs into one archive, with no key or token in it.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/version"
)

// folder holds every file of the archive.
const folder = "linkerd-bundle/"

// A Bundle is a finished archive.
type Bundle struct {
	// Archive is a gzipped tar file.
	Archive []byte
	// Gaps has a line for each thing that could not be read.
	Gaps []string
}

// A collector holds what has been read, as it was read.
type collector struct {
	client *cluster.Client

	mu    sync.Mutex
	texts map[string]string
	lists map[string]objects.List
	// unread lists what was not read, under the reason.
	unread map[string][]string
}

// Collect runs the checks once, and reads the namespaces that options name. What the user may not read is a gap, not an error.
func Collect(ctx context.Context, target cluster.Options, options check.Options) (*Bundle, error) {
	client, err := target.Client()
	if err != nil {
		return nil, err
	}
	server, err := client.Ping(ctx)
	if err != nil {
		return nil, err
	}
	c := &collector{client: client, texts: map[string]string{}, lists: map[string]objects.List{}, unread: map[string][]string{}}
	result := check.Run(ctx, target, options)
	c.addText("check.txt", result.Text(report.Style{}))
	c.addText("check.json", result.JSON())
	c.readObjects(ctx, sources(options))
	c.readPods(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	now, gaps := options.Clock.Now(), c.gaps()
	var summary strings.Builder
	fmt.Fprintf(&summary, "Made: %s\nCLI: %s\nKubernetes: %s\nControl plane: %s\n", now.UTC().Format(time.RFC3339), version.String(),
		server.GitVersion, options.Namespace)
	for _, gap := range gaps {
		fmt.Fprintln(&summary, "Not read:", gap)
	}
	c.addText("summary.txt", summary.String())
	files, err := c.redacted()
	if err != nil {
		return nil, err
	}
	archive, err := pack(files, now)
	return &Bundle{Archive: archive, Gaps: gaps}, err
}

func (c *collector) addText(path, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.texts[path] = text
}

func (c *collector) miss(what, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unread[reason] = append(c.unread[reason], what)
}

func (c *collector) gaps() (lines []string) {
	for reason, things := range c.unread {
		slices.Sort(things)
		lines = append(lines, strings.Join(things, ", ")+": "+reason)
	}
	slices.Sort(lines)
	return lines
}

// redacted returns the files. Objects go first, as they show which values to look for in all the text.
func (c *collector) redacted() (map[string]string, error) {
	r := &redactor{ourPods: map[types.NamespacedName]bool{}}
	for _, list := range c.lists {
		for _, object := range list {
			if object.GetKind() == "Pod" && cluster.IsOurs(object.GetLabels()) {
				r.ourPods[types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = true
			}
		}
	}
	for _, list := range c.lists {
		for _, object := range list {
			r.object(object)
		}
	}
	scrub := r.scrubber()
	files := map[string]string{}
	for path, list := range c.lists {
		for _, object := range list {
			scrubStrings(object.Object, scrub)
		}
		text, err := list.YAML()
		if err != nil {
			return nil, err
		}
		files[path] = string(text)
	}
	for path, text := range c.texts {
		files[path] = scrub(text)
	}
	return files, nil
}

func pack(files map[string]string, now time.Time) ([]byte, error) {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: folder + path, Mode: 0o644, Size: int64(len(files[path])), ModTime: now.Truncate(time.Second)}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(files[path])); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return packed.Bytes(), err
}
