package destination

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/inbound"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/destination/profiles"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/golden"
)

// Each testdata/NAME.in.yaml holds a list of questions, such as "inbound web-0:8080", and then objects, by default of the namespace shop.
// Pods go through the injector. NAME.out.yaml holds the proxy's messages; UPDATE_DOCS=1 writes it again.
func TestTranslators(t *testing.T) {
	inputs, _ := filepath.Glob("testdata/*.in.yaml")
	if len(inputs) == 0 {
		t.Fatal("there are no cases")
	}
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			documents := strings.Split(string(must(os.ReadFile(input))(t)), "\n---\n")
			var questions []string
			unmarshal(t, documents[0], &questions)
			withRigIn(t, &config.Setup{Scope: config.ScopeCluster}, func(r *rig) {
				for _, document := range documents[1:] {
					r.put(decodeObject(r.t, document))
				}
				var answers []string
				for _, question := range questions {
					for _, message := range catalog.Read(r.catalog, nil, func(view catalog.View) []proto.Message { return translate(r.t, view, question) }) {
						answers = append(answers, "# "+question+"\n"+string(must(yaml.JSONToYAML(must(protojson.Marshal(message))(r.t)))(r.t)))
					}
				}
				golden.Equal(r.t, strings.Replace(input, ".in.", ".out.", 1), strings.Join(answers, "---\n"))
			})
		})
	}
}

func translate(t *testing.T, view catalog.View, question string) (messages []proto.Message) {
	api, subject, _ := strings.Cut(question, " ")
	if api == "inbound" {
		pod, port, _ := strings.Cut(subject, ":")
		q := inbound.Question{Pod: catalog.Key{Namespace: "shop", Name: pod}}
		unmarshal(t, port, &q.Port)
		return []proto.Message{inbound.Policy(view, q)}
	}
	subject, stable := strings.CutSuffix(subject, " as 2.14")
	subject, client, _ := strings.Cut(subject, " from ")
	asked := outbound.Question{
		Target: must(target.Parse(subject, view.Settings.ClusterDomain))(t), Client: routing.Client{Namespace: client, Stable: stable},
	}
	switch api {
	case "outbound":
		return []proto.Message{outbound.Policy(view, asked)}
	case "profile":
		return []proto.Message{profiles.Profile(view, asked)}
	}
	for _, update := range endpoints.Updates(nil, endpoints.Take(view, asked.Name)) {
		messages = append(messages, update)
	}
	return messages
}

func unmarshal(t *testing.T, text string, into any) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
		t.Fatal(err)
	}
}

func decodeObject(t *testing.T, document string) runtime.Object {
	t.Helper()
	object := &unstructured.Unstructured{}
	unmarshal(t, document, &object.Object)
	object.SetNamespace(cmp.Or(object.GetNamespace(), "shop"))
	object.SetResourceVersion("2")
	typed := map[string]runtime.Object{"Pod": &corev1.Pod{}, "Service": &corev1.Service{}, "EndpointSlice": &discoveryv1.EndpointSlice{}}[object.GetKind()]
	if typed == nil {
		return object
	}
	text := must(json.Marshal(object))(t)
	if object.GetKind() == "Pod" {
		mesh := must(config.DefaultMesh("linkerd"))(t)
		mesh.TrustAnchors = "-----BEGIN CERTIFICATE-----"
		result := must(must(inject.New(mesh.Config))(t).Inject(inject.Request{Pod: text, Namespace: metav1.ObjectMeta{Name: "shop"}}))(t)
		text = must(result.Patch.Apply(text))(t)
	}
	unmarshal(t, string(text), typed)
	return typed
}
