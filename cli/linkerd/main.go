// Command linkerd installs, checks and upgrades the control plane, and adds workloads to the mesh.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"k8s.io/klog/v2"

	"example.com/linkerd/cli/internal/cmd"
)

const (
	// A command is over in moments, and with Go's default of 100 it spends a third of them collecting a few megabytes.
	gcPercent = 400
	// Past this the collector works harder instead, or the largest input would take five times the memory that it needs.
	softMemoryLimit = 640 << 20
)

func main() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// client-go also logs errors that it returns, and requests that were cancelled on purpose.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills
	// A closed pipe then fails the write, and the command can say so.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(cmd.Run(ctx, os.Args[1:], cmd.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Getenv))
}
