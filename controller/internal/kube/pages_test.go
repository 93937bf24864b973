package kube

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func TestAPageIsDecodedWholeOrNotAtAll(t *testing.T) {
	sent := &corev1.PodList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{Continue: "next"},
		Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "web"}}},
	}
	wire, err := runtime.Encode(protobuf.NewSerializer(nil, nil), sent)
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	for _, body := range [][]byte{wire, text} {
		for length := range len(body) + 1 {
			var got corev1.PodList
			buffer := append([]byte{}, body[:length]...)
			err := decodePage(buffer, &got)
			clear(buffer)
			if whole := got.Continue == "next" && len(got.Items) == 1 && got.Items[0].Name == "web"; !whole && (err == nil || length == len(body)) {
				t.Errorf("%q gave %v and the error %v", body[:length], got, err)
			}
		}
	}
}
