package podmutator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/textfile"
)

// Polling sees every way of replacing a file, the kubelet's swap of a symbolic link included.
const pollInterval = time.Second

// followFiles parses the files now and whenever they change, and keeps the last good result.
func followFiles[T any](ctx context.Context, a *app.App, what string, parse func([][]byte) (T, error), paths ...string) (*live.Value[T], error) {
	value := &live.Value[T]{}
	var last [][]byte
	load := func() (changed bool, err error) {
		contents, err := readFiles(paths)
		if err != nil {
			last = nil
			return false, err
		}
		if slices.EqualFunc(contents, last, bytes.Equal) {
			return false, value.Err()
		}
		last = contents
		parsed, err := parse(contents)
		if err != nil {
			return false, fmt.Errorf("%s: %w", strings.Join(paths, " and "), err)
		}
		value.Set(parsed)
		return true, nil
	}
	if _, err := load(); err != nil {
		return nil, err
	}
	failing := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "linkerd_pod_mutator_reload_failing", Help: "1 while a file cannot be used and its last good content is in force.",
		ConstLabels: prometheus.Labels{"source": what},
	})
	a.Metrics.MustRegister(failing)
	a.Go(func() error {
		for live.Sleep(ctx, a.Clock, pollInterval); ctx.Err() == nil; live.Sleep(ctx, a.Clock, pollInterval) {
			switch changed, err := load(); {
			case changed:
				failing.Set(0)
				a.Log.Info("reloaded", "source", what)
			case err != nil && fmt.Sprint(value.Err()) != err.Error():
				failing.Set(1)
				value.Fail(err)
				a.Log.Warn("cannot reload; keeping the last good content", "source", what, "error", err)
			}
		}
		return nil
	})
	return value, nil
}

func readFiles(paths []string) ([][]byte, error) {
	contents := make([][]byte, len(paths))
	for i, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		contents[i], err = textfile.ReadAll(file)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return contents, nil
}
