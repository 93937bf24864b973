// Package docs_test checks that the manual's links lead somewhere.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its code blocks, where a shell comment would pass for a heading.
func prose(files fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(files, page)
	return codeBlock.ReplaceAllString(string(text), ""), err
}

// resolve follows one relative link of a page. It derives anchors from headings as GitHub does.
func resolve(files fs.FS, page, target string) error {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if file != "" {
		page = path.Join(path.Dir(page), file)
	}
	if !hasAnchor {
		_, err := fs.Stat(files, page)
		return err
	}
	text, err := prose(files, page)
	if err != nil {
		return err
	}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading for #%s", page, anchor)
}

func brokenLinks(t *testing.T, files fs.FS, page string) (broken []string) {
	t.Helper()
	text, err := prose(files, page)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		if strings.Contains(match[1], "://") {
			continue
		}
		if err := resolve(files, page, match[1]); err != nil {
			t.Log(err)
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestEveryLinkResolves(t *testing.T) {
	repository := os.DirFS("../..")
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := fs.Glob(repository, pattern)
		if err != nil || len(pages) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, page := range pages {
			if broken := brokenLinks(t, repository, page); len(broken) > 0 {
				t.Errorf("%s has links that lead nowhere: %q", page, broken)
			}
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{
		"b.md": {Data: []byte("# The `--ha` flag, again\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n[ok](#top) [`ok`](../b.md#the---ha-flag-again) [ok](https://example.com/x) `[code](x)`\n" +
			"[no](b.md) [no](#bottom) [no](../b.md#comment)\n")},
	}
	want := []string{"b.md", "#bottom", "../b.md#comment"}
	if got := brokenLinks(t, files, "docs/a.md"); !slices.Equal(got, want) {
		t.Errorf("broken links are %q, want %q", got, want)
	}
}
