//go:build !linux

package harness

import "errors"

var errNotLinux = errors.New("it needs Linux")

func canSeal() error                  { return errNotLinux }
func createChildCgroup(string) error  { return errNotLinux }
func runSealed([]string) (int, error) { return 0, errNotLinux }
func runInit() (int, error)           { return 0, errNotLinux }
