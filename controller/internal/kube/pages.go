package kube

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"example.com/linkerd/internal/typed"
)

const (
	// protobufPrefix starts every protobuf response. A runtime.Unknown follows, whose field rawField holds the list.
	protobufPrefix = "k8s\x00"
	rawField       = 2
	// Every list type has these two fields.
	metadataField = 1
	itemsField    = 2

	readAhead = 32 << 10
)

// A ProtobufObject is a pointer to the API type T, of one of Kubernetes's own kinds.
type ProtobufObject[T any] interface {
	Object[T]
	Unmarshal(wire []byte) error
}

// A Pager is a typed client for a resource that may have very many objects. client-go holds a whole page, and three copies of its bytes.
// A Pager decodes each object of a protobuf answer as it arrives, so a long page takes no more memory than a short one.
type Pager[PT ProtobufObject[T], T, L any] struct {
	*typed.Client[T, L]

	plural string
}

// Paged is Resource for a large resource.
func Paged[T, L any, PT ProtobufObject[T], PL List[L]](c *Client, group rest.Interface, plural, namespace string) *Pager[PT, T, L] {
	return &Pager[PT, T, L]{Client: Resource[T, L, PT, PL](c, group, plural, namespace), plural: plural}
}

// Each calls visit with the objects of one page. After an error, it may have done so for only some of them.
func (p *Pager[PT, T, L]) Each(ctx context.Context, options metav1.ListOptions, visit func(runtime.Object) error) (metav1.ListMeta, error) {
	body, err := p.ListRequest(options).Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	position, err := decodePage[PT](bufio.NewReader(body), visit)
	if err == nil {
		// The API server logs a client that hangs up before the end.
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return metav1.ListMeta{}, fmt.Errorf("reading a page of %s: %w", p.plural, err)
	}
	return position, nil
}

// decodePage reads either form, since a server is free to answer in JSON.
func decodePage[PT ProtobufObject[T], T any](body *bufio.Reader, visit func(runtime.Object) error) (metav1.ListMeta, error) {
	if prefix, _ := body.Peek(len(protobufPrefix)); string(prefix) != protobufPrefix {
		return decodeJSONList[PT](body, visit)
	}
	for skip := int64(len(protobufPrefix)); ; {
		if _, err := io.CopyN(io.Discard, body, skip); err != nil {
			return metav1.ListMeta{}, err
		}
		number, size, err := nextField(body)
		if err != nil {
			return metav1.ListMeta{}, err
		}
		if number == rawField {
			return decodeProtobufList[PT](&io.LimitedReader{R: body, N: size}, visit)
		}
		skip = size
	}
}

func decodeProtobufList[PT ProtobufObject[T], T any](raw *io.LimitedReader, visit func(runtime.Object) error) (position metav1.ListMeta, _ error) {
	list := bufio.NewReaderSize(raw, readAhead)
	var field bytes.Buffer
	// Only the stated length shows that the list is whole, as a response can also be cut between two objects.
	for raw.N > 0 || list.Buffered() > 0 {
		number, size, err := nextField(list)
		if err == nil {
			field.Reset()
			_, err = io.CopyN(&field, list, size)
		}
		switch {
		case err != nil:
		case number == metadataField:
			err = position.Unmarshal(field.Bytes())
		case number == itemsField:
			object := PT(new(T))
			if err = object.Unmarshal(field.Bytes()); err == nil {
				err = visit(object)
			}
		}
		if err != nil {
			return position, err
		}
	}
	return position, nil
}

// nextField reads up to the start of a field's bytes. An envelope and a list have no field of another wire type.
func nextField(message io.ByteReader) (protowire.Number, int64, error) {
	tag, err := binary.ReadUvarint(message)
	if err != nil {
		return 0, 0, err
	}
	size, err := binary.ReadUvarint(message)
	number, kind := protowire.DecodeTag(tag)
	if err == nil && (kind != protowire.BytesType || int64(size) < 0) {
		err = errors.New("it is not a Kubernetes list")
	}
	return number, int64(size), err
}

func decodeJSONList[PT ProtobufObject[T], T any](body io.Reader, visit func(runtime.Object) error) (metav1.ListMeta, error) {
	var list struct {
		Metadata metav1.ListMeta
		Items    []T
	}
	err := json.NewDecoder(body).Decode(&list)
	for i := 0; err == nil && i < len(list.Items); i++ {
		err = visit(PT(&list.Items[i]))
	}
	return list.Metadata, err
}
