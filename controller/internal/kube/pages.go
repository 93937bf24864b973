package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"example.com/linkerd/internal/typed"
)

const (
	// protobufPrefix starts every protobuf response. A runtime.Unknown follows, whose field rawField holds the object.
	protobufPrefix = "k8s\x00"
	rawField       = 2
)

// A ProtobufList is a pointer to the API list type L, of one of Kubernetes's own kinds.
type ProtobufList[L any] interface {
	List[L]
	Unmarshal(wire []byte) error
	GetContinue() string
}

// A Pager is a typed client for a resource that is listed in many pages. client-go makes three copies of each page before it decodes it,
// which is half of all the garbage of listing a large cluster. A Pager reads every page into the same buffer, so it is for one goroutine.
type Pager[PT Object[T], PL ProtobufList[L], T, L any] struct {
	*typed.Client[T, L]

	plural string
	buffer bytes.Buffer
}

// Paged is Resource for a large resource.
func Paged[T, L any, PT Object[T], PL ProtobufList[L]](c *Client, group rest.Interface, plural, namespace string) *Pager[PT, PL, T, L] {
	return &Pager[PT, PL, T, L]{Client: Resource[T, L, PT, PL](c, group, plural, namespace), plural: plural}
}

// List returns one page.
func (p *Pager[PT, PL, T, L]) List(ctx context.Context, options metav1.ListOptions) (PL, error) {
	body, err := p.ListRequest(options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	p.buffer.Reset()
	if _, err := p.buffer.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("reading a page of %s: %w", p.plural, err)
	}
	page := PL(new(L))
	if err := decodePage(p.buffer.Bytes(), page); err != nil {
		return nil, fmt.Errorf("decoding a page of %s: %w", p.plural, err)
	}
	if page.GetContinue() == "" {
		p.buffer = bytes.Buffer{}
	}
	return page, nil
}

// decodePage keeps no reference to the body. A server is free to answer in JSON.
func decodePage(body []byte, page interface{ Unmarshal(wire []byte) error }) error {
	envelope, isProtobuf := bytes.CutPrefix(body, []byte(protobufPrefix))
	if !isProtobuf {
		return json.Unmarshal(body, page)
	}
	for {
		number, kind, length := protowire.ConsumeField(envelope)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if number == rawField && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(envelope)
			raw, _ := protowire.ConsumeBytes(envelope[tagLength:])
			return page.Unmarshal(raw)
		}
		envelope = envelope[length:]
	}
}
