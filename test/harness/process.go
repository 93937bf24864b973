package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Process is a program running in the background.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// startProcess starts cmd so that it dies with this process, however this process ends.
func startProcess(cmd *exec.Cmd) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	killer, err := startWatchdog(`kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		killer.dismiss()
		close(p.done)
	}()
	return p, nil
}

func startLogged(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	p.log = log
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is what the process has written so far to stdout and stderr.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(output)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends the process a signal.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	must(t, p.cmd.Process.Signal(signal))
}

// Wait waits for the process to end and returns its exit code, -1 if a signal ended it.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(defaultTimeout):
		t.Fatalf("%s is still running after %s", p.name(), defaultTimeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process at once, if it is still running, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

// awaitReady polls until check passes, and gives up early if it exits.
func (p *Process) awaitReady(check func(context.Context) error) error {
	err := poll(startTimeout, func(ctx context.Context) error {
		if p.Exited() {
			return fmt.Errorf("%w: %s", errHopeless, p.cmd.ProcessState)
		}
		return check(ctx)
	})
	if err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", p.name(), err, lastLines(p.Output(), logLines))
	}
	return nil
}

// A watchdog is a shell that runs a script if this process ends without dismissing it.
// It notices through a closed pipe, which works after SIGKILL and on every Unix.
type watchdog struct {
	cmd  *exec.Cmd
	pipe io.WriteCloser
}

func startWatchdog(script, arg string) (*watchdog, error) {
	cmd := exec.Command("/bin/sh", "-c", `trap '' INT TERM HUP QUIT; read -r _ || { `+script+`; }`, arg)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &watchdog{cmd: cmd, pipe: pipe}, cmd.Start()
}

func (w *watchdog) dismiss() {
	_, _ = io.WriteString(w.pipe, "\n")
	_ = w.cmd.Wait()
}

// FreeAddr returns a loopback host:port that no other test will be given until this one ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, release, err := reservePort()
	must(t, err)
	t.Cleanup(release)
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// reservePort picks a TCP port below the ephemeral range, where no outgoing connection can take
// it, and holds the UDP port of the same number as a lock against other test binaries.
func reservePort() (port int, release func(), err error) {
	for range 100 {
		port = 15000 + rand.N(15000)
		addr := net.JoinHostPort(loopback, strconv.Itoa(port))
		var lock, probe io.Closer
		if lock, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		release = func() { _ = lock.Close() }
		if probe, err = net.Listen("tcp", addr); err == nil {
			return port, release, probe.Close()
		}
		release()
	}
	return 0, nil, fmt.Errorf("finding a free port: %w", err)
}

// cleanEnv is this process's environment, less whatever could point a program at another cluster or change its use of memory.
func cleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		if strings.HasPrefix(name, "LINKERD_TEST_") {
			return false
		}
		return strings.HasSuffix(name, "_PROXY") || slices.ContainsFunc(
			[]string{"KUBECONFIG", "KUBERC", "KUBECACHEDIR", "KUBERNETES_", "HELM_", "LINKERD_", "ETCD_", "CONTAINERD_", "GOGC", "GOMEMLIMIT"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

// output runs cmd and returns its trimmed stdout. An error includes its stderr.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := startProcess(cmd)
	if err != nil {
		return "", err
	}
	<-p.done
	if !cmd.ProcessState.Success() {
		return "", fmt.Errorf("%s: %s\n%s", cmd, cmd.ProcessState, stderr.String())
	}
	return strings.TrimSpace(stdout.String()), nil
}
