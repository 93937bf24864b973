package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/tools/ociimage"
)

const (
	// ReleasedCommit is the release from which every later build must be able to upgrade.
	ReleasedCommit = "db3cde165dff744f375860a90712483100e18c02"
	// ReleasedVersion is the version that a build of that commit has.
	ReleasedVersion = "0.1.0"
	// ReleasedControllerImage is the image that the released CLI installs.
	ReleasedControllerImage = ociimage.ControllerRepository + ":" + ReleasedVersion

	releasedEnv        = "LINKERD_TEST_RELEASED"
	releasedFailureEnv = releasedEnv + "_FAILURE"
)

// ReleasedNodeMain is [NodeMain] for a package that calls [Cluster.LoadReleased].
// It first builds the released programs, because their modules may have to be downloaded.
func ReleasedNodeMain(m interface{ Run() int }, needs ...StockImage) int {
	if os.Getenv(stageEnv) == "" && canSeal() == nil {
		name := releasedEnv
		value, err := buildReleased()
		if err != nil {
			name, value = releasedFailureEnv, err.Error()
		}
		if err := os.Setenv(name, value); err != nil {
			fmt.Fprintln(os.Stderr, "node tier:", err)
			return 1
		}
	}
	return NodeMain(m, needs...)
}

// LoadReleased loads [ReleasedControllerImage] into the node, and returns the path of the released CLI, for [User.Run].
func (c *Cluster) LoadReleased(t testing.TB) (cli string) {
	t.Helper()
	if version.String() == ReleasedVersion {
		t.Fatal("this checkout has the release's version, so an upgrade would keep the release's image; raise it in internal/version")
	}
	if why := os.Getenv(releasedFailureEnv); why != "" {
		unavailable(t, "the released commit", errors.New(why))
	}
	dir := os.Getenv(releasedEnv)
	if dir == "" {
		t.Fatal("this package's TestMain must call harness.ReleasedNodeMain")
	}
	controller := ociimage.ControllerFile(filepath.Join(dir, "linkerd-controller"))
	must(t, loadFiles(ReleasedControllerImage, ociimage.ControllerConfig(ReleasedVersion), controller))
	return filepath.Join(dir, "linkerd")
}

// buildReleased returns the cache's directory of the released programs, and builds them from git's history the first time.
func buildReleased() (string, error) {
	if errNoModule != nil {
		return "", errNoModule
	}
	dir, unlock, err := lockCache("release-" + ReleasedCommit)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	work := dir + ".partial"
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o750)); err != nil {
		return "", err
	}
	defer os.RemoveAll(work)

	archive, built := filepath.Join(work, "source.tar"), filepath.Join(work, "built")
	if _, err := output(exec.Command("git", "-C", moduleRoot, "archive", "--output", archive, ReleasedCommit)); err != nil {
		return "", fmt.Errorf("%w; in a shallow clone, run git fetch --unshallow", err)
	}
	if _, err := output(exec.Command("tar", "-xf", archive, "-C", work)); err != nil {
		return "", err
	}
	// The paths are those of the released commit. The flags are those of this checkout's programs, which share Go's build cache.
	cmd := exec.Command("go", "build", "-C", work, "-trimpath", "-buildvcs=false", "-tags", "grpcnotrace",
		"-ldflags", "-s -w", "-o", built+"/", "./cli/linkerd", "./controller/linkerd-controller")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(cmd); err != nil {
		return "", err
	}
	return dir, os.Rename(built, dir)
}
