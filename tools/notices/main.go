// Command notices writes the licences of a program's libraries into a folder. bin/release runs it.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"example.com/linkerd/tools/internal/notices"
)

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "usage: notices FOLDER MODULE_ROOT PACKAGE [NAME=VALUE]...")
		os.Exit(2)
	}
	text, err := notices.For(context.Background(), os.Args[2], os.Args[3], os.Args[4:]...)
	if err == nil {
		err = os.WriteFile(filepath.Join(os.Args[1], notices.FileName), text, 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "notices:", err)
		os.Exit(1)
	}
}
