// Package release_test installs from what users download, away from the checkout.
package release_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m)) }

// away runs scripts as a user, in a directory outside the checkout.
func away(t *testing.T, dir string, u *harness.User, script string) string {
	t.Helper()
	return u.WithEnv("DIR="+dir, "ROOT="+harness.Root(t)).Shell(t, `cd "$DIR"; `+script).OK()
}

func stagedInstall(t *testing.T, c *harness.Cluster, dir string) (owner *harness.User) {
	t.Helper()
	away(t, dir, c.Admin, "./linkerd install setup | kubectl apply -f - && ./linkerd check setup")
	owner = c.OwnerOf(t, "linkerd")
	away(t, dir, owner, "./linkerd install control-plane | kubectl apply -f -")
	return owner
}

func TestInstallFromARelease(t *testing.T) {
	t.Parallel()
	const version = "9.8.7-rc.1"
	c, dir := harness.Node(t), t.TempDir()
	away(t, dir, c.Admin, `"$ROOT/bin/release" v`+version+` --platforms linux/`+runtime.GOARCH+` --output dist
		(cd dist && sha256sum --check SHA256SUMS)
		tar -xzf dist/linkerd-`+version+`-linux-*.tar.gz --strip-components 1
		for file in dist/*.tar dist/*.tar.gz dist/*.tgz; do grep -q "$(sha256sum "$file" | cut -c-64)" "$file.cdx.json"; done
		grep -q 'pkg:golang/helm.sh/helm/v3@' dist/*.tar.gz.cdx.json
		grep -q 'pkg:golang/google.golang.org/grpc@' dist/*.tar.cdx.json
		test -s SECURITY.md
		test -s docs/troubleshooting.md
		grep -q '^==== helm.sh/helm/v3@.*/LICENSE' NOTICES.txt`)

	charts := away(t, dir, c.Admin, `for chart in dist/*.tgz; do helm show chart "$chart" | grep -iE '^(app)?version'; done | sort -u`)
	if want := "appVersion: " + version + "\nversion: " + version + "\n"; charts != want {
		t.Errorf("the charts have\n%swant\n%s", charts, want)
	}

	c.LoadArchive(t, filepath.Join(dir, "dist", "linkerd-controller-"+version+".tar"))
	owner := stagedInstall(t, c, dir)
	away(t, dir, owner, "./linkerd check control-plane --wait 3m")
	images := owner.Kubectl(t, "-n", "linkerd", "get", "deployments", "-o", "jsonpath={..image}").OK()
	if !strings.Contains(images, "localhost/linkerd/controller:"+version) || strings.Contains(images, harness.ControllerImage()) {
		t.Errorf("the control plane runs %s, want version %s", images, version)
	}
}

func TestInstallFromAClone(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(filepath.Join(harness.Root(t), ".git")); err != nil {
		t.Skip("these sources are not a git checkout")
	}
	c, dir := harness.Start(t), t.TempDir()
	away(t, dir, c.Admin, `git config --global safe.directory '*'
		git clone --quiet --depth 1 "file://$ROOT" clone
		CGO_ENABLED=0 go build -C clone -trimpath -ldflags '-s -w' -o "$DIR/linkerd" ./cli/linkerd
		rm -rf clone`)
	stagedInstall(t, c, dir).Kubectl(t, "-n", "linkerd", "get", "deployment", "linkerd-proxy-injector").OK()
}
