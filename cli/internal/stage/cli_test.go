package stage_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/cli/internal/cmd"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

type result struct {
	t              *testing.T
	stdout, stderr string
	code           int
}

// linkerd runs the CLI as a user who has no kubeconfig.
func linkerd(t *testing.T, args ...string) result {
	t.Helper()
	return linkerdWith(t, nil, args...)
}

func linkerdWith(t *testing.T, environment map[string]string, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	code := cmd.Run(t.Context(), args, cmd.Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr}, func(name string) string {
		if value, ok := environment[name]; ok || name != "KUBECONFIG" {
			return value
		}
		return filepath.Join(t.TempDir(), "absent")
	})
	return result{t, stdout.String(), stderr.String(), code}
}

func (r result) ok() string {
	r.t.Helper()
	if r.code != 0 {
		r.t.Fatalf("exit status %d: %s", r.code, r.stderr)
	}
	return r.stdout
}

func (r result) objects() objects.List {
	r.t.Helper()
	return must(objects.Decode([]byte(r.ok())))
}

// saved writes the output to a file, and returns its path.
func (r result) saved() string {
	r.t.Helper()
	return write(r.t, r.ok())
}

func (r result) fails(texts ...string) {
	r.t.Helper()
	if r.code == 0 || r.stdout != "" {
		r.t.Fatalf("want a failure with nothing on stdout; got status %d and %d bytes", r.code, len(r.stdout))
	}
	r.says(texts...)
}

func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stderr, text) {
			r.t.Errorf("stderr lacks %q:\n%s", text, r.stderr)
		}
	}
	return r
}

func (r result) mesh() *config.Mesh {
	r.t.Helper()
	return must(stored.Mesh(r.t.Context(), stored.Manifests(r.objects()), "linkerd"))
}

func (r result) record() *config.Setup {
	r.t.Helper()
	return must(stored.Record(r.t.Context(), stored.Manifests(r.objects()), "linkerd"))
}

func (r result) secret(name string) map[string][]byte {
	r.t.Helper()
	return must(stored.Secret(r.t.Context(), stored.Manifests(r.objects()), "linkerd", name)).Data
}

func (r result) authority(secret string) *pki.Authority {
	r.t.Helper()
	data := r.secret(secret)
	return must(pki.ParseAuthority(data["tls.crt"], data["tls.key"]))
}

func write[T string | []byte](t *testing.T, content T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newRoot(name string) *pki.Authority { return must(pki.NewRoot(name, time.Now(), 24*time.Hour)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
