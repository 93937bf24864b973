// Package bench_test holds the rows of bin/bench. Each is a benchmark that runs once, and prints its own figures.
package bench_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/test/harness"
)

var (
	peerCLI        = flag.String("peer-cli", "", "path of upstream Linkerd's CLI")
	peerController = flag.String("peer-controller", "", "path of upstream Linkerd's controller")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return
	}
	os.Exit(harness.NodeMain(m, harness.NeedsProxy))
}

// must suits the goroutines of a load too, which may not call Fatal.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A figure is one line of the output. A zero target, floor or peer is left out.
type figure struct {
	what, unit                 string
	value, target, floor, peer float64
}

func (f figure) show() {
	amount := func(value float64) string {
		return strconv.FormatFloat(must(strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)), 'f', -1, 64) + " " + f.unit
	}
	var notes []string
	if f.target > 0 && f.value <= f.target {
		notes = append(notes, "target "+amount(f.target)+", met")
	} else if f.target > 0 {
		notes = append(notes, fmt.Sprintf("target %s, MISSED by %.0f%%", amount(f.target), 100*(f.value/f.target-1)))
	}
	if f.floor > 0 {
		notes = append(notes, fmt.Sprintf("%.2f times the floor's %s", f.value/f.floor, amount(f.floor)))
	}
	if f.peer > 0 {
		notes = append(notes, fmt.Sprintf("the peer's %s is %.1f times this", amount(f.peer), f.peer/f.value))
	}
	load, _, _ := strings.Cut(string(must(os.ReadFile("/proc/loadavg"))), " ")
	fmt.Printf("%-52s %12s  %s\n", f.what, amount(f.value), strings.Join(append(notes, "load average "+load), "; "))
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func medianTime(runs int, work func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		began := time.Now()
		work()
		times[i] = time.Since(began)
	}
	return median(times)
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// cpuTime is the user and system time of a running process.
func cpuTime(pid int) time.Duration {
	const tick, userField, systemField = 10 * time.Millisecond, 11, 12
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	return time.Duration(must(strconv.Atoi(fields[userField]))+must(strconv.Atoi(fields[systemField]))) * tick
}

// peakMiB is the most that a running process has had resident, the pages of its binary included.
func peakMiB(pid int) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmHWM:")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

// metric reads a series with no labels from a page of Prometheus metrics.
func metric(page, name string) float64 {
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return must(strconv.ParseFloat(value, 64))
}

// A timing is the median run of a command, from its start to its exit.
type timing struct {
	wall, cpu time.Duration
	// output is the last run's.
	output string
}

func timeCommand(b *testing.B, user *harness.User, runs int, program string, args ...string) timing {
	b.Helper()
	var walls, cpus []time.Duration
	path := b.TempDir() + "/stdout"
	for range runs {
		var stderr strings.Builder
		stdout := must(os.Create(path))
		cmd := user.Command(b, program, args...)
		cmd.Stdout, cmd.Stderr = stdout, &stderr
		began := time.Now()
		err := cmd.Run()
		walls = append(walls, time.Since(began))
		if err = cmp.Or(err, stdout.Close()); err != nil {
			b.Fatalf("%s: %v\n%s\n%.4000s", cmd, err, &stderr, must(os.ReadFile(path)))
		}
		cpus = append(cpus, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	}
	return timing{median(walls), median(cpus), string(must(os.ReadFile(path)))}
}

// holding fails unless the output has text so many times, so that no figure comes from a command that did nothing.
func (t timing) holding(b *testing.B, count int, text string) timing {
	b.Helper()
	if got := strings.Count(t.output, text); got != count {
		b.Fatalf("the output has %q %d times, not %d", text, got, count)
	}
	return t
}

func writeFile(b *testing.B, content []byte) string {
	b.Helper()
	path := b.TempDir() + "/file"
	must(0, os.WriteFile(path, content, 0o600))
	return path
}
