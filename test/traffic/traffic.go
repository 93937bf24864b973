// Package traffic sends requests from a pod whose container "app" runs test/testapp.
package traffic

import (
	"bytes"
	"encoding/json"
	"io"
	"os/exec"
	"testing"
	"time"

	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

// Call sends ten requests to each URL.
func Call(t *testing.T, c *harness.Cluster, namespace, pod string, urls ...string) load.Report {
	t.Helper()
	result := c.Exec(t, namespace, pod, "app", append([]string{"/testapp", "load", "--requests=10"}, urls...)...)
	return parseReport(t, result.Stdout, result.Stderr)
}

// Steady is a pod calling some URLs, with no retries, until it is stopped.
type Steady struct {
	cmd            *exec.Cmd
	stdin          io.Closer
	stdout, stderr bytes.Buffer
}

// Start pauses for the interval after each request to a URL.
func Start(t *testing.T, c *harness.Cluster, namespace, pod string, interval time.Duration, urls ...string) *Steady {
	t.Helper()
	s := &Steady{cmd: c.Admin.Command(t, "kubectl", append([]string{
		"-n", namespace, "exec", "-i", pod, "-c", "app", "--",
		"/testapp", "load", "--requests=0", "--interval=" + interval.String(), "--until-eof", "--duration=1h",
	}, urls...)...)}
	s.cmd.Stdout, s.cmd.Stderr = &s.stdout, &s.stderr
	var err error
	if s.stdin, err = s.cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.stdin.Close() })
	return s
}

// Stop returns what became of every request.
func (s *Steady) Stop(t *testing.T) load.Report {
	t.Helper()
	_ = s.stdin.Close()
	_ = s.cmd.Wait() // The report says more than the exit status.
	return parseReport(t, s.stdout.String(), s.stderr.String())
}

func parseReport(t *testing.T, stdout, stderr string) (report load.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("the load generator printed no report: %v\n%s", err, stderr)
	}
	return report
}
