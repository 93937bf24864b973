package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const helm4Version = "4.2.0"

// UseHelm4 makes helm mean Helm 4 for the admin, and for users made later. The cluster must be the test's own, from [Start].
func (c *Cluster) UseHelm4(t testing.TB) {
	t.Helper()
	helm, err := installHelm4()
	if err != nil {
		unavailable(t, "Helm 4", err)
	}
	dir := t.TempDir()
	must(t, os.Symlink(helm, filepath.Join(dir, "helm")))
	must(t, os.Symlink(c.programs.path("kubectl"), filepath.Join(dir, "kubectl")))
	c.programs, c.Admin.programs = programs(dir), programs(dir)
}

func installHelm4() (string, error) {
	prefix, unlock, err := lockCache("helm-" + helm4Version)
	if err != nil {
		return "", err
	}
	defer unlock()
	helm := filepath.Join(prefix, "bin", "helm")
	if _, err := os.Stat(helm); err == nil {
		return helm, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	_, err = output(exec.Command("micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "kubernetes-helm="+helm4Version))
	return helm, err
}
