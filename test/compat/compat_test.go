// Package compat_test holds every build to what earlier releases offered.
//
// Each folder of testdata is the record of one release, with one fact on each line, such as a flag or a function's
// signature. A test lists the same facts for this build. New facts pass, and a recorded fact that is gone fails.
// A record is never edited. To add one, check out the release and name its folder:
//
//	LINKERD_TEST_RECORD=1.2.3 bin/test ./test/compat
package compat_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const recordEnv = "LINKERD_TEST_RECORD"

// hold fails the test if this build lacks a fact of one kind that any release recorded.
func hold(t *testing.T, kind string, facts []string) {
	t.Helper()
	if release := os.Getenv(recordEnv); release != "" {
		record(t, filepath.Join("testdata", release, kind+".txt"), facts)
	}
	files := records(t, kind)
	if len(files) == 0 {
		t.Fatalf("testdata has no record of %s", kind)
	}
	for _, file := range files {
		if gone := lost(readLines(t, file), facts); len(gone) > 0 {
			t.Errorf("this build has removed or changed what %s records; restore it, and add any new form beside it:\n\t%s",
				file, strings.Join(gone, "\n\t"))
		}
	}
}

func lost(released, present []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(fact string) bool { return slices.Contains(present, fact) })
}

func records(t *testing.T, kind string) []string {
	t.Helper()
	return must(filepath.Glob(filepath.Join("testdata", "*", kind+".txt")))(t)
}

func record(t *testing.T, file string, facts []string) {
	t.Helper()
	if _, err := os.Stat(file); err == nil {
		t.Fatalf("%s exists, and a record is never rewritten; set %s to a new release", file, recordEnv)
	}
	if len(facts) == 0 {
		t.Fatalf("there is nothing to record in %s", file)
	}
	noError(t, os.MkdirAll(filepath.Dir(file), 0o755))
	noError(t, os.WriteFile(file, []byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(facts))), "\n")+"\n"), 0o644))
}

func readLines(t *testing.T, file string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(string(must(os.ReadFile(file))(t))), "\n")
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		noError(t, err)
		return value
	}
}

func TestOnlyRemovalsAndChangesAreLost(t *testing.T) {
	released := []string{"app --kept", "app --removed", "app --changed"}
	present := []string{"app --added", "app --changed VALUE", "app --kept"}
	if got, want := lost(released, present), []string{"app --removed", "app --changed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
