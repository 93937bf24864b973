// Command sandbox runs a command on a throwaway Kubernetes node, then removes the node.
package main

import (
	"fmt"
	"os"

	"example.com/linkerd/test/harness"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./test/sandbox COMMAND [ARG...]")
		os.Exit(2)
	}
	os.Exit(harness.Sandbox(os.Args[1], os.Args[2:]...))
}
