package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
)

type visitor func(name string, content []byte) error

// walk visits each file in an archive, and in the archives inside it. It goes by content, since an image's layers have no extension.
func walk(name string, content []byte, visit visitor) error {
	const tarMagicOffset = 257
	switch {
	case bytes.HasPrefix(content, []byte("\x1f\x8b")):
		plain, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			return err
		}
		return walkReader(name, plain, visit)
	case bytes.HasPrefix(content, []byte("PK\x03\x04")):
		return walkZip(content, visit)
	case len(content) > tarMagicOffset && bytes.HasPrefix(content[tarMagicOffset:], []byte("ustar\x00")):
		return walkTar(content, visit)
	}
	return visit(name, content)
}

func walkReader(name string, reader io.Reader, visit visitor) error {
	content, err := io.ReadAll(reader)
	if err != nil {
		return err
	}
	return walk(name, content, visit)
}

func walkTar(content []byte, visit visitor) error {
	for archive := tar.NewReader(bytes.NewReader(content)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = walkReader(header.Name, archive, visit)
		}
		if err != nil {
			return err
		}
	}
}

func walkZip(content []byte, visit visitor) error {
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	for _, file := range archive.File {
		inner, err := fs.ReadFile(archive, file.Name)
		if err == nil {
			err = walk(file.Name, inner, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
