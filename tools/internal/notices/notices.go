// Package notices collects the licences that must travel with a built program.
package notices

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// FileName is where an archive or an image holds the notices.
const FileName = "NOTICES.txt"

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-.].*)?$`)

type listedPackage struct {
	ImportPath, Root string
	// Module is nil for the standard library.
	Module *struct{ Path, Version, Dir string }
}

// For returns the licence and notice files of all that is linked into a program of the module in dir.
// The settings, such as GOOS=linux, are those of its build.
func For(ctx context.Context, dir, program string, settings ...string) ([]byte, error) {
	packages, err := dependencies(ctx, dir, program, settings)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, linked := range packages {
		own, err := linked.notices()
		if err != nil {
			return nil, err
		}
		maps.Copy(files, own)
	}
	var text bytes.Buffer
	for _, title := range slices.Sorted(maps.Keys(files)) {
		content, err := os.ReadFile(files[title])
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&text, "==== %s ====\n\n%s\n\n", title, bytes.TrimRight(content, "\r\n"))
	}
	return text.Bytes(), nil
}

func dependencies(ctx context.Context, dir, program string, settings []string) ([]listedPackage, error) {
	cmd := exec.CommandContext(ctx, "go", "list", "-deps", "-json=ImportPath,Root,Module", program)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), settings...), &stderr
	listing, err := cmd.Output()
	if err != nil {
		return nil, errors.Join(err, errors.New(stderr.String()))
	}
	var packages []listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var next listedPackage
		if err := decoder.Decode(&next); err != nil {
			return nil, err
		}
		packages = append(packages, next)
	}
	return packages, nil
}

// notices returns a package's files by their titles. Forked code has a licence in a folder between the package and its module's root.
func (p listedPackage) notices() (map[string]string, error) {
	files := map[string]string{}
	if p.Module == nil {
		// Some distributions keep Go's licence elsewhere. The golang.org/x modules carry the same text.
		return files, collect(files, "go", p.Root)
	}
	module := strings.TrimSuffix(p.Module.Path+"@"+p.Module.Version, "@")
	for folder := path.Join("/", strings.TrimPrefix(p.ImportPath, p.Module.Path)); ; folder = path.Dir(folder) {
		if err := collect(files, path.Join(module, folder), filepath.Join(p.Module.Dir, folder)); err != nil {
			return nil, err
		}
		if folder == "/" {
			break
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("module %s has no licence file, so it cannot be redistributed; replace it", module)
	}
	return files, nil
}

func collect(files map[string]string, title, dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && noticeName.MatchString(name) && filepath.Ext(name) != ".go" {
			files[title+"/"+name] = filepath.Join(dir, name)
		}
	}
	return err
}
