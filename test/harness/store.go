package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// storeBatch keeps a transaction of injected pods within etcd's limit on a request.
const storeBatch = 50

// An Object is of one of Kubernetes's own kinds, or else is a custom resource in an Unstructured, at its CRD's stored version.
type Object interface {
	metav1.Object
	runtime.Object
}

// Store writes objects straight to etcd, and waits until the API server serves them. Nothing admits, defaults or
// validates them, so it fills a cluster in seconds where the API takes minutes. An object with no UID is given one.
func (c *Cluster) Store(t testing.TB, objects ...Object) {
	t.Helper()
	for batch := range slices.Chunk(objects, storeBatch) {
		must(t, c.store(t.Context(), batch))
		// A watch cache that falls far behind starts over, and drops its watchers.
		last := batch[len(batch)-1]
		resource, _ := meta.UnsafeGuessKindToResource(last.GetObjectKind().GroupVersionKind())
		must(t, poll(defaultTimeout, func(ctx context.Context) error {
			_, err := c.own.Dynamic.Resource(resource).Namespace(last.GetNamespace()).Get(ctx, last.GetName(), metav1.GetOptions{ResourceVersion: "0"})
			return err
		}))
	}
}

func (c *Cluster) store(ctx context.Context, objects []Object) error {
	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	type operation struct {
		Put put `json:"requestPut"`
	}
	var transaction struct {
		Success []operation `json:"success"`
	}
	for _, object := range objects {
		key, value, err := storedForm(object)
		if err != nil {
			return err
		}
		transaction.Success = append(transaction.Success, operation{put{[]byte(key), value}})
	}
	body, err := json.Marshal(transaction)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL+"/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("etcd: %s: %s", response.Status, answer)
	}
	return err
}

func storedForm(object Object) (key string, value []byte, err error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return "", nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	object.SetResourceVersion("")
	if object.GetUID() == "" {
		object.SetUID(uuid.NewUUID())
	}
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	if custom, ok := object.(*unstructured.Unstructured); ok {
		value, err = custom.MarshalJSON()
		return path.Join("/registry", resource.Group, resource.Resource, object.GetNamespace(), object.GetName()), value, err
	}
	switch resource.Resource {
	case "services":
		resource.Resource = "services/specs"
	case "nodes":
		resource.Resource = "minions"
	}
	value, err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
	return path.Join("/registry", resource.Resource, object.GetNamespace(), object.GetName()), value, err
}

// StopControllers ends kube-controller-manager and the scheduler for good, so that nothing acts on what [Cluster.Store] writes.
func (c *Cluster) StopControllers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.controllers {
		p.Kill()
	}
}
