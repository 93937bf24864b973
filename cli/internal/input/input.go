// Package input reads the files, folders, URLs and standard input that a command is given.
package input

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"example.com/linkerd/internal/textfile"
)

const fetchTimeout = 30 * time.Second

// A File is one text that was read.
type File struct {
	// Name is for messages.
	Name string
	// Text is UTF-8 without a byte order mark.
	Text string

	saved encoding.Encoding
}

// Encode returns text in the encoding that the file was saved in.
func (f File) Encode(text []byte) ([]byte, error) {
	if f.saved == nil {
		return text, nil
	}
	return f.saved.NewEncoder().Bytes(text)
}

// Read returns the text at one path or URL, or that of stdin for "-".
func Read(ctx context.Context, source string, stdin io.Reader) (File, error) {
	name, raw, err := readRaw(ctx, source, stdin)
	var text []byte
	if err == nil {
		text, err = textfile.Decode(raw)
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", name, err)
	}
	file := File{Name: name, Text: string(text)}
	if bytes.Equal(raw, text) {
		return file, nil
	}
	for _, file.saved = range []encoding.Encoding{
		unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		if again, err := file.Encode(text); len(text) == 0 || err == nil && bytes.Equal(again, raw) {
			return file, nil
		}
	}
	// Decoding put a replacement character for something that it could not read.
	before, _, _ := strings.Cut(file.Text, "\ufffd")
	return File{}, fmt.Errorf("%s: line %d is not in the encoding that the file starts in; save the file as UTF-8", name, strings.Count(before, "\n")+1)
}

func isURL(source string) bool {
	return strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://")
}

func readRaw(ctx context.Context, source string, stdin io.Reader) (name string, raw []byte, err error) {
	if source == "-" {
		raw, err = textfile.ReadAll(stdin)
		return "stdin", raw, err
	}
	if isURL(source) {
		return fetch(ctx, source)
	}
	file, err := os.Open(source)
	if err != nil {
		return source, nil, err
	}
	defer file.Close()
	raw, err = textfile.ReadAll(file)
	return source, raw, err
}

func fetch(ctx context.Context, address string) (name string, raw []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "the URL", nil, errors.Unwrap(err)
	}
	// A password or a query may be a secret.
	name = (&url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: request.URL.Path}).String()
	response, err := (&http.Client{Timeout: fetchTimeout}).Do(request)
	if err != nil {
		return name, nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return name, nil, fmt.Errorf("the server answered %s", response.Status)
	}
	raw, err = textfile.ReadAll(response.Body)
	if start := strings.ToLower(strings.TrimSpace(string(raw[:min(len(raw), 64)]))); strings.HasPrefix(start, "<!doctype html") ||
		strings.HasPrefix(start, "<html") {
		return name, nil, errors.New("this is a web page; use the URL of the raw file")
	}
	return name, raw, err
}

// Manifests reads each source in turn. A folder stands for the YAML and JSON files in and below it, in name order.
func Manifests(ctx context.Context, sources []string, stdin io.Reader) ([]File, error) {
	var files []File
	size := 0
	for _, source := range sources {
		paths := []string{source}
		if info, err := os.Stat(source); source != "-" && err == nil && info.IsDir() {
			if paths, err = manifestsUnder(source); err != nil {
				return nil, err
			}
		}
		for _, path := range paths {
			file, err := Read(ctx, path, stdin)
			if err != nil {
				return nil, err
			}
			if size += len(file.Text); size > textfile.MaxSize {
				return nil, fmt.Errorf("the files up to %s pass the limit of %d MiB; give fewer at a time", file.Name, textfile.MaxSize>>20)
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func manifestsUnder(folder string) (paths []string, err error) {
	// The separator makes the walk follow a folder that is itself a link.
	root := folder + string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		switch hidden := strings.HasPrefix(entry.Name(), "."); {
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			paths = append(paths, path)
		}
		return nil
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", folder)
	}
	return paths, err
}
