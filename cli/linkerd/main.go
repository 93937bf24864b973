// Command linkerd installs, checks and upgrades the control plane, and adds workloads to the mesh.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"example.com/linkerd/cli/internal/cmd"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal a second one kills, so a read from a terminal can always be broken off.
	context.AfterFunc(ctx, stop)
	os.Exit(cmd.Run(ctx, os.Args[1:], cmd.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Getenv))
}
