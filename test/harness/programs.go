package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	defaultKubernetes = "1.34.3"
	helmPackage       = "kubernetes-helm=3.19.0"
	setupEnvtest      = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"
)

// programs is a directory of Kubernetes programs.
type programs string

// path prefers the directory's program to the one on PATH.
func (p programs) path(name string) string {
	if p.check(name) == nil {
		return filepath.Join(string(p), name)
	}
	return name
}

func (p programs) check(names ...string) error {
	if p == "" {
		return errors.New("not set")
	}
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(string(p), name)); err != nil {
			return fmt.Errorf("%s has no %s", p, name)
		}
	}
	return nil
}

// findPrograms returns the first source that has all the named programs, installing it if need be.
func findPrograms(names ...string) (programs, error) {
	version := cmp.Or(os.Getenv("LINKERD_TEST_KUBERNETES"), defaultKubernetes)
	var errs []error
	for _, source := range []struct {
		name string
		dir  func(version string) (string, error)
	}{
		{"KUBEBUILDER_ASSETS", func(string) (string, error) { return os.Getenv("KUBEBUILDER_ASSETS"), nil }},
		{"micromamba", installFromConda},
		{"setup-envtest", installFromEnvtest},
	} {
		dir, err := source.dir(version)
		if err == nil {
			err = programs(dir).check(names...)
		}
		if err == nil {
			return programs(dir), nil
		}
		errs = append(errs, fmt.Errorf("  %s: %w", source.name, err))
	}
	return "", fmt.Errorf("found no %s of Kubernetes %s:\n%w", strings.Join(names, ", "), version, errors.Join(errs...))
}

func installFromConda(version string) (string, error) {
	prefix, unlock, err := lockCache("kubernetes-" + version)
	if err != nil {
		return "", err
	}
	defer unlock()
	bin, complete := filepath.Join(prefix, "bin"), filepath.Join(prefix, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return bin, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	if _, err := output(exec.Command("micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version,
		"etcd", "coredns", helmPackage)); err != nil {
		return "", err
	}
	return bin, os.WriteFile(complete, nil, 0o600)
}

func installFromEnvtest(version string) (string, error) {
	if offline() {
		return "", errOffline
	}
	dir, unlock, err := lockCache("envtest")
	if err != nil {
		return "", err
	}
	defer unlock()
	// envtest publishes only some patch releases.
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	return output(exec.Command("go", "run", setupEnvtest, "use", major+"."+minor+".x", "--bin-dir", dir, "--print", "path"))
}

var errOffline = errors.New("not downloaded, because LINKERD_TEST_OFFLINE is set")

func offline() bool { return os.Getenv("LINKERD_TEST_OFFLINE") != "" }

// lockCache names an entry of the cache that test binaries share, and locks it against the others.
func lockCache(name string) (path string, unlock func(), err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	path = filepath.Join(cache, "linkerd-test", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", nil, err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return path, func() { _ = lock.Close() }, nil
}
