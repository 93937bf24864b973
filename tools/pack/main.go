// Command pack archives a folder so that the same files always give the same bytes. bin/release runs it.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: pack FOLDER ARCHIVE.{tar.gz,tgz,zip}")
		os.Exit(2)
	}
	if err := pack(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// date is that of every file. A zip archive can hold none that is earlier.
func date() time.Time { return time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC) }

func pack(dir, output string) error {
	files, err := read(dir)
	if err != nil {
		return err
	}
	write := writeTarGzip
	if strings.HasSuffix(output, ".zip") {
		write = writeZip
	}
	var archive bytes.Buffer
	if err := write(&archive, files); err != nil {
		return err
	}
	return os.WriteFile(output, archive.Bytes(), 0o644)
}

// read returns the files in order of their names, which begin with the folder's own. Of a mode it keeps only whether it is executable.
func read(dir string) (files []file, err error) {
	parent := os.DirFS(filepath.Dir(dir))
	err = fs.WalkDir(parent, filepath.Base(dir), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := fs.Stat(parent, name)
		if err != nil {
			return err
		}
		next := file{name: name, mode: 0o644}
		if info.Mode()&0o100 != 0 {
			next.mode = 0o755
		}
		next.content, err = fs.ReadFile(parent, name)
		files = append(files, next)
		return err
	})
	return files, err
}

func writeTarGzip(w io.Writer, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: date()}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: date()}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(f.content)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
