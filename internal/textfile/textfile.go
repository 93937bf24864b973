// Package textfile reads text files however an editor or a shell saved them.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the largest file that is read.
const MaxSize = 64 << 20

// An EncodingError says that a file is not text.
type EncodingError string

func (e EncodingError) Error() string { return string(e) }

// Read returns the file at path as UTF-8 without a byte order mark. The path "-" means stdin.
func Read(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != "-" || stdin == nil {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	raw, err := ReadAll(source)
	if err == nil {
		raw, err = Decode(raw)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return raw, nil
}

// ReadAll returns the bytes of r as they are, and refuses more than MaxSize.
func ReadAll(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(raw) > MaxSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB; split it", MaxSize>>20)
	}
	return raw, err
}

// Decode converts UTF-8 or UTF-16, with or without a byte order mark, to plain UTF-8.
func Decode(raw []byte) ([]byte, error) {
	var fallback transform.Transformer = transform.Nop
	// Without a mark, UTF-16 shows in the zero byte of its first ASCII character.
	if len(raw) >= 2 && (raw[0] == 0) != (raw[1] == 0) {
		order := unicode.LittleEndian
		if raw[0] == 0 {
			order = unicode.BigEndian
		}
		fallback = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback), raw)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, EncodingError("not a text file; save it as UTF-8")
	}
	if !utf8.Valid(text) {
		line := 1
		for content := range bytes.Lines(text) {
			if !utf8.Valid(content) {
				break
			}
			line++
		}
		return nil, EncodingError(fmt.Sprintf("line %d is neither UTF-8 nor UTF-16; save the file as UTF-8", line))
	}
	return text, nil
}
