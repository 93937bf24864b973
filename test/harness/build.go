package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// The main packages that tests run.
const (
	CLIPackage        = "./cli/linkerd"
	ControllerPackage = "./controller/linkerd-controller"
	testAppPackage    = "./test/testapp"
)

// builtEnv names a directory that already holds the unstamped programs.
const builtEnv = "LINKERD_TEST_BUILT"

var (
	// Found before any test can change directory.
	moduleRoot, errNoModule = findModuleRoot()

	cliBinary        = sync.OnceValues(func() (string, error) { return build(CLIPackage, "") })
	controllerBinary = sync.OnceValues(func() (string, error) { return build(ControllerPackage, "") })

	// goEnvironment keeps Go's caches and settings for a command that has another home directory.
	goEnvironment = sync.OnceValue(func() []string {
		names := []string{"GOCACHE", "GOMODCACHE", "GOENV"}
		values, err := output(exec.Command("go", append([]string{"env"}, names...)...))
		if err != nil {
			return nil
		}
		var env []string
		for i, value := range strings.Split(values, "\n") {
			env = append(env, names[i]+"="+value)
		}
		return env
	})
)

// Root is the directory that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	must(t, errNoModule)
	return moduleRoot
}

// ReadFile returns a file of the checkout, by its path from [Root].
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), path))
	must(t, err)
	return string(text)
}

// Build returns the path of a main package's binary, stamped with version unless that is empty.
// Binaries are kept between runs and linked again only when their sources change.
func Build(t testing.TB, pkg, version string) string {
	t.Helper()
	binary, err := build(pkg, version)
	must(t, err)
	return binary
}

func build(pkg, version string) (string, error) {
	if err := dependOnSources(); err != nil {
		return "", err
	}
	if dir := programs(os.Getenv(builtEnv)); version == "" && dir.check(filepath.Base(pkg)) == nil {
		return dir.path(filepath.Base(pkg)), nil
	}
	dir, err := buildAll(version, pkg)
	return filepath.Join(dir, filepath.Base(pkg)), err
}

func buildAll(version string, pkgs ...string) (string, error) {
	if errNoModule != nil {
		return "", errNoModule
	}
	dir, unlock, err := lockCache(fmt.Sprintf("build-%.6x", sha256.Sum256([]byte(moduleRoot+"@"+version))))
	if err != nil {
		return "", err
	}
	defer unlock()
	ldflags := "-s -w"
	if version != "" {
		ldflags += " -X example.com/linkerd/internal/version.stamp=" + version
	}
	cmd := exec.Command("go", append([]string{"build", "-trimpath", "-buildvcs=false", "-tags", "grpcnotrace", "-ldflags", ldflags, "-o", dir + "/"}, pkgs...)...)
	cmd.Dir = moduleRoot
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err = output(cmd)
	return dir, err
}

// dependOnSources reads the module's directories. go test notes what a test reads, so this stops
// it from reusing a cached result after a program that the test runs has changed.
func dependOnSources() error {
	if errNoModule != nil {
		return errNoModule
	}
	return filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != moduleRoot && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

func findModuleRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod above %s", start)
}
