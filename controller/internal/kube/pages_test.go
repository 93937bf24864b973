package kube

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func twoPods(t *testing.T) (wire, text []byte) {
	t.Helper()
	list := &corev1.PodList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{Continue: "next"},
		Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, {ObjectMeta: metav1.ObjectMeta{Name: "api"}}},
	}
	wire, err := runtime.Encode(protobuf.NewSerializer(nil, nil), list)
	if err != nil {
		t.Fatal(err)
	}
	if text, err = json.Marshal(list); err != nil {
		t.Fatal(err)
	}
	return wire, text
}

// podNames reads the names only at the end, to show that no pod refers to a buffer that the next one used.
func podNames(body io.Reader) (names []string, position metav1.ListMeta, err error) {
	var pods []metav1.Object
	position, err = decodePage[*corev1.Pod](bufio.NewReader(body), func(object runtime.Object) error {
		pods = append(pods, object.(metav1.Object))
		return nil
	})
	for _, pod := range pods {
		names = append(names, pod.GetName())
	}
	return names, position, err
}

func TestAPageIsDecodedWholeOrFails(t *testing.T) {
	wire, text := twoPods(t)
	for _, body := range [][]byte{wire, text} {
		for length := range len(body) + 1 {
			for _, reader := range []io.Reader{bytes.NewReader(body[:length]), iotest.OneByteReader(bytes.NewReader(body[:length]))} {
				names, position, err := podNames(reader)
				whole := position.Continue == "next" && slices.Equal(names, []string{"web", "api"})
				if err == nil && !whole || err != nil && length == len(body) {
					t.Errorf("%q gave %v, %v and the error %v", body[:length], names, position, err)
				}
			}
		}
	}
}

func TestAnObjectIsHandedOverBeforeThePageEnds(t *testing.T) {
	wire, _ := twoPods(t)
	start, _, _ := bytes.Cut(wire, []byte("api"))
	names, _, err := podNames(bytes.NewReader(start))
	if !slices.Equal(names, []string{"web"}) || err == nil {
		t.Errorf("got %v and the error %v", names, err)
	}
}
