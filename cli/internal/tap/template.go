package tap

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"example.com/linkerd/internal/suggest"
	"example.com/linkerd/internal/viz/tapapi"
)

// pathPrinter prints nothing for an event that lacks the template's fields, as most are in only one of the three kinds.
func pathPrinter(template string) (Printer, error) {
	if !strings.Contains(template, "{") {
		template = "{" + template + "}"
	}
	parsed, err := jsonpath.Parse("output", template)
	if err != nil {
		return nil, fmt.Errorf("--output: the template is malformed: %w; use one such as jsonpath='{.requestInitEvent.path}'", err)
	}
	if err := checkFields(parsed.Root); err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	return func(w io.Writer, event *tapapi.Event) error {
		text, err := json.Marshal(event)
		if err != nil {
			return err
		}
		// Large numbers would otherwise print with an exponent.
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var tree map[string]any
		if err := decoder.Decode(&tree); err != nil {
			return err
		}
		dropNulls(tree)
		// A template with a range can be executed only once.
		path := jsonpath.New("output").AllowMissingKeys(true)
		var out strings.Builder
		if err := cmp.Or(path.Parse(template), path.Execute(&out, tree)); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		if strings.TrimSpace(out.String()) != "" {
			_, err = fmt.Fprintln(w, strings.TrimSuffix(out.String(), "\n"))
		}
		return err
	}, nil
}

// dropNulls removes the fields that are null. JSONPath skips a list that is missing, but fails when it filters one that is null.
func dropNulls(object map[string]any) {
	for key, value := range object {
		switch value := value.(type) {
		case nil:
			delete(object, key)
		case map[string]any:
			dropNulls(value)
		}
	}
}

// checkFields refuses a field that no event has, which would look like a pod with no traffic.
// It follows each expression from the event for as long as the type is known.
func checkFields(template *jsonpath.ListNode) error {
	for _, node := range template.Nodes {
		expression, ok := node.(*jsonpath.ListNode)
		if !ok || len(expression.Nodes) == 0 {
			continue
		}
		// The expressions after a range start from its items, and not from the event.
		if expression.Nodes[0].Type() == jsonpath.NodeIdentifier {
			return checkSteps(reflect.TypeFor[tapapi.Event](), expression.Nodes[1:])
		}
		if err := checkSteps(reflect.TypeFor[tapapi.Event](), expression.Nodes); err != nil {
			return err
		}
	}
	return nil
}

func checkSteps(from reflect.Type, steps []jsonpath.Node) error {
	if len(steps) == 0 {
		return nil
	}
	if from.Kind() == reflect.Pointer {
		from = from.Elem()
	}
	choosesItems := steps[0].Type() == jsonpath.NodeArray || steps[0].Type() == jsonpath.NodeFilter
	if choosesItems && from.Kind() == reflect.Slice {
		return checkSteps(from.Elem(), steps[1:])
	}
	step, isField := steps[0].(*jsonpath.FieldNode)
	if !isField || step.Value == "" || from.Kind() != reflect.Struct {
		return nil
	}
	var names []string
	for field := range from.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == step.Value {
			return checkSteps(field.Type, steps[1:])
		}
		names = append(names, name)
	}
	advice := cmp.Or(suggest.Hint(step.Value, names), "; use one of "+strings.Join(names, ", "))
	return fmt.Errorf("an event has no field %.100q%s", step.Value, advice)
}
