package bundle

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
)

const withheld = "REDACTED"

// A redactor empties the fields in which anyone may have put a secret, and remembers those that were named like one.
type redactor struct {
	secrets []string
	// ourPods holds the install's own pods.
	ourPods map[types.NamespacedName]bool
}

func (r *redactor) object(object *unstructured.Unstructured) {
	object.SetManagedFields(nil)
	ours := cluster.IsOurs(object.GetLabels())
	switch object.GetKind() {
	case "Secret":
		r.secret(object)
	case "ConfigMap":
		if ours && object.GetName() == names.PolicyStateConfigMap {
			break // It holds only the names of namespaces.
		}
		r.configMap(object, ours || object.GetName() == names.TrustRootsConfigMap)
	case "HTTPRoute", "GRPCRoute":
		r.route(object.Object["spec"], false)
	case "Event":
		r.event(object)
	case "CustomResourceDefinition":
		// Its schema has properties named like the fields below, and it holds nothing of a user's.
		r.walk(object.Object["metadata"], ours)
		return
	}
	r.walk(object.Object, ours)
}

// route withholds the values of the headers and query parameters that a route matches or sets, whatever their names.
func (r *redactor) route(value any, isParameter bool) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			r.route(item, isParameter)
		}
	}
	fields, _ := value.(map[string]any)
	for key, field := range fields {
		r.route(field, slices.Contains([]string{"headers", "queryParams", "add", "set"}, key))
	}
	if text, ok := fields["value"]; ok && isParameter {
		if pattern := fmt.Sprint(text); fields["type"] == policy.RegularExpression {
			// The status and check quote an expression that does not compile, and check's JSON quotes that again.
			for range 3 {
				r.secrets, pattern = append(r.secrets, pattern), strings.Trim(strconv.Quote(pattern), `"`)
			}
		}
		fields["value"] = r.hide(fmt.Sprint(fields["name"]), text)
	}
}

// event withholds a warning about an application's container, in which the kubelet repeats its commands and their output.
func (r *redactor) event(object *unstructured.Unstructured) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, path...)
		return value
	}
	_, container, found := strings.Cut(strings.TrimSuffix(text("involvedObject", "fieldPath"), "}"), "{")
	pod := types.NamespacedName{Namespace: text("involvedObject", "namespace"), Name: text("involvedObject", "name")}
	if found && text("type") != corev1.EventTypeNormal && !cluster.IsInjected(container) && !r.ourPods[pod] {
		object.Object["message"] = withheld
	}
}

// secret leaves the certificates, and the size of anything else.
func (r *redactor) secret(object *unstructured.Unstructured) {
	data, _ := object.Object["data"].(map[string]any)
	for key, encoded := range data {
		content, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded))
		if data[key] = certificatesIn(content); data[key] == "" {
			data[key] = fmt.Sprintf("%s (%d bytes)", withheld, len(content))
			r.hide(key, string(content))
			r.hide(key, encoded)
		}
	}
}

// certificatesIn leaves out a key that shares their file.
func certificatesIn(content []byte) string {
	var text strings.Builder
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes}))
		}
	}
	return text.String()
}

func (r *redactor) configMap(object *unstructured.Unstructured, ours bool) {
	delete(object.Object, "binaryData")
	data, _ := object.Object["data"].(map[string]any)
	for key, value := range data {
		if text := fmt.Sprint(value); !ours {
			data[key] = withheld
		} else if data[key] = certificatesIn([]byte(text)); data[key] == "" {
			data[key] = r.document(text)
		}
	}
}

// document redacts a YAML or JSON object that is stored as text. What does not parse cannot be vouched for.
func (r *redactor) document(text string) string {
	var tree map[string]any
	if yaml.Unmarshal([]byte(text), &tree) != nil {
		return fmt.Sprintf("%s (%d bytes that are not a YAML or JSON object)", withheld, len(text))
	}
	r.walk(tree, false)
	// A password in a URL must be found before JSON escapes any of it.
	scrubStrings(tree, scrubPatterns)
	redacted, _ := json.MarshalIndent(tree, "", "  ") // it came from JSON
	return string(redacted)
}

// walk goes by field names, so that it treats a pod, a pod template, a PodMutation and stored values alike.
// Command lines are kept only where ours is set, and in injected containers.
func (r *redactor) walk(value any, ours bool) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			r.walk(item, ours)
		}
	}
	fields, _ := value.(map[string]any)
	name, _ := fields["name"].(string)
	for key, field := range fields {
		entries, isMap := field.(map[string]any)
		switch lower := strings.ToLower(key); {
		case key == "value" && name != "": // a variable or a header
			if !isProxySetting(name) {
				fields[key] = r.hide(name, field)
			}
		case key == "command" || key == "args":
			if !ours && !cluster.IsInjected(name) {
				fields[key] = withheld
			}
		case key == "message" && quotesContainer(fields):
			if !ours {
				fields[key] = withheld
			}
		case key == "path" && fields["port"] != nil: // of a probe or a hook
			if path, _, found := strings.Cut(fmt.Sprint(field), "?"); found {
				fields[key] = path + "?" + withheld
			}
		case isMap && strings.HasSuffix(lower, "annotations"):
			r.annotations(entries)
		case isMap && (strings.HasSuffix(lower, "env") || key == "options" || key == "volumeAttributes"):
			for entry, value := range entries {
				entries[entry] = r.hide(entry, value)
			}
		default:
			r.walk(field, ours)
		}
	}
}

// quotesContainer reports a state whose message is a container's last words, or the command that it could not run.
func quotesContainer(state map[string]any) bool {
	reason, _ := state["reason"].(string)
	return state["exitCode"] != nil || strings.HasSuffix(reason, "ContainerError") || strings.HasSuffix(reason, "HookError")
}

func isProxySetting(variable string) bool {
	return strings.HasPrefix(variable, "LINKERD2_PROXY_") && !secretName.MatchString(variable)
}

// annotations keeps only the mesh's own. Those of kubectl apply and of other deployment tools hold a copy of the whole object.
func (r *redactor) annotations(annotations map[string]any) {
	for key, value := range annotations {
		domain, name, _ := strings.Cut(key, "/")
		switch {
		case key == names.AnnotationRecord:
			annotations[key] = r.document(fmt.Sprint(value))
		case name == names.AdditionalEnv:
			var variables any
			if yaml.Unmarshal(fmt.Append(nil, value), &variables) == nil {
				r.walk(variables, false)
			}
			annotations[key] = withheld
		case !strings.HasSuffix("."+domain, ".linkerd.io") || strings.HasPrefix(name, names.EnvPrefix) || name == "undo":
			annotations[key] = r.hide(name, value)
		}
	}
}

// hide returns what to show in place of a value.
func (r *redactor) hide(name string, value any) string {
	if text, ok := value.(string); ok && secretName.MatchString(name) {
		r.secrets = append(r.secrets, strings.TrimSpace(text))
	}
	return withheld
}
