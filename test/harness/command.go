package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	commandTimeout = 5 * time.Minute

	// quickPatch makes `kubectl apply` work from its built-in types. By default it parses the server's
	// OpenAPI again for every object, which takes five times the CPU.
	quickPatch = "--openapi-patch=false"
	// quickKubectl does that in a script, unless the script unsets the function.
	quickKubectl = `kubectl() { if [[ $1 == apply ]]; then set -- "$@" ` + quickPatch + `; fi; command kubectl "$@"; }; `
)

// Result is how a command ended. A command that exits non-zero does not fail the test by itself.
type Result struct {
	Stdout, Stderr string
	Code           int

	t       testing.TB
	command string
}

// OK fails the test unless the command exited with 0, and returns its stdout.
func (r Result) OK() string {
	r.t.Helper()
	if r.Code != 0 {
		r.t.Fatal(r)
	}
	return r.Stdout
}

// Fails fails the test unless the command exited non-zero with each of the texts on stderr.
func (r Result) Fails(texts ...string) Result {
	r.t.Helper()
	if r.Code == 0 {
		r.t.Fatalf("want a failure, but %s", r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stderr, text) {
			r.t.Fatalf("want %q on stderr, but %s", text, r)
		}
	}
	return r
}

// Err is nil if the command exited with 0. It suits [Eventually].
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return fmt.Errorf("%s", r)
}

func (r Result) String() string {
	return fmt.Sprintf("`%s` exited with %d\nstdout:\n%s\nstderr:\n%s", r.command, r.Code, lastLines(r.Stdout, 200), r.Stderr)
}

// WithStdin returns the same user, whose commands read the text.
func (u *User) WithStdin(text string) *User {
	changed := *u
	changed.stdin = text
	return &changed
}

// WithEnv returns the same user, whose commands also get the NAME=value entries.
func (u *User) WithEnv(entries ...string) *User {
	changed := *u
	changed.env = slices.Concat(u.env, entries)
	return &changed
}

// Linkerd runs the CLI, built from this checkout.
func (u *User) Linkerd(t testing.TB, args ...string) Result {
	t.Helper()
	return u.Run(t, "linkerd", args...)
}

// Kubectl runs kubectl.
func (u *User) Kubectl(t testing.TB, args ...string) Result {
	t.Helper()
	// Older releases of kubectl take all that begins with a brace for JSON.
	if strings.HasPrefix(strings.TrimSpace(u.stdin), "{") && !strings.HasPrefix(strings.Join(strings.Fields(u.stdin), ""), `{"`) {
		u = u.WithStdin("---\n" + u.stdin)
	}
	if len(args) > 0 && args[0] == "apply" {
		args = append(slices.Clip(args), quickPatch)
	}
	return u.Run(t, "kubectl", args...)
}

// Helm runs helm.
func (u *User) Helm(t testing.TB, args ...string) Result {
	t.Helper()
	if _, err := exec.LookPath(u.programs.path("helm")); err != nil {
		unavailable(t, "helm", err)
	}
	return u.Run(t, "helm", args...)
}

// Apply gives a manifest to `kubectl apply -f - FLAGS`, which must succeed, and returns its stdout.
func (u *User) Apply(t testing.TB, manifest string, flags ...string) string {
	t.Helper()
	return u.WithStdin(manifest).Kubectl(t, append([]string{"apply", "-f", "-"}, flags...)...).OK()
}

// LinkerdApply is `linkerd ARGS | kubectl apply -f -`. Both must succeed; the result is the CLI's.
func (u *User) LinkerdApply(t testing.TB, args ...string) Result {
	t.Helper()
	result := u.Linkerd(t, args...)
	u.Apply(t, result.OK())
	return result
}

// Shell runs a bash script under errexit and pipefail, with linkerd, kubectl and helm on its PATH.
func (u *User) Shell(t testing.TB, script string) Result {
	t.Helper()
	cli, err := cliBinary()
	must(t, err)
	return u.WithEnv("PATH="+u.searchPath(filepath.Dir(cli))).Run(t, "bash", "-eo", "pipefail", "-c", quickKubectl+script)
}

// Run runs a program to its end; see [User.Command].
func (u *User) Run(t testing.TB, program string, args ...string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := u.Command(t, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := startProcess(cmd)
	must(t, err)
	select {
	case <-p.done:
	case <-time.After(commandTimeout):
		p.Kill()
		t.Fatalf("%s did not end in %s\nstdout:\n%s\nstderr:\n%s", cmd, commandTimeout, &stdout, &stderr)
	}
	return Result{
		Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode(),
		t: t, command: u.Name + "$ " + program + " " + strings.Replace(strings.Join(args, " "), quickKubectl, "", 1),
	}
}

// Start runs a program in the background until the test ends, and logs its output if the test fails.
func (u *User) Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p, err := startLogged(u.Command(t, program, args...), filepath.Join(t.TempDir(), "output"))
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("output of %s %s:\n%s", program, strings.Join(args, " "), lastLines(p.Output(), logLines))
		}
	})
	return p
}

// Command prepares a program to run with the user's kubeconfig and home directory.
// "linkerd" and "linkerd-controller" are built from this checkout.
func (u *User) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	var err error
	switch program {
	case "linkerd":
		program, err = cliBinary()
	case "linkerd-controller":
		program, err = controllerBinary()
	default:
		program = u.programs.path(program)
	}
	must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Env = u.environment()
	cmd.WaitDelay = 5 * time.Second
	if u.stdin != "" {
		cmd.Stdin = strings.NewReader(u.stdin)
	}
	return cmd
}

func (u *User) environment() []string {
	env := slices.DeleteFunc(cleanEnv(), func(entry string) bool { return strings.HasPrefix(entry, "XDG_") })
	env = append(env, goEnvironment()...)
	env = append(env, "HOME="+u.home, "PATH="+u.searchPath())
	if u.Kubeconfig != "" {
		env = append(env, "KUBECONFIG="+u.Kubeconfig)
	}
	return append(env, u.env...)
}

func (u *User) searchPath(dirs ...string) string {
	if u.programs != "" {
		dirs = append(dirs, string(u.programs))
	}
	return strings.Join(append(dirs, os.Getenv("PATH")), string(os.PathListSeparator))
}
