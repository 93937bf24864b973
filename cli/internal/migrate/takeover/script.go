package takeover

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// rolloutTimeout bounds each wait for pods. A step that runs into it can be repeated.
const rolloutTimeout = "--timeout=10m"

// A script is the commands of one step, for a POSIX shell.
type script struct {
	in   *Install
	text strings.Builder
	err  error
}

// newScript begins with the record of its phase. That write is refused if the ConfigMap has changed since it was read,
// so a saved script cannot be run at a later point of the move.
func (in *Install) newScript(title string, phase move.Phase) *script {
	s := &script{in: in}
	// The braces make the shell read the whole script before it runs any of it.
	fmt.Fprintf(&s.text, "#!/bin/sh\n# %s\n{\nset -e\n", title)
	s.explain("This fails if the move has gone on since the script was printed.")
	s.run(s.record(phase).With("--resource-version=" + in.config.ResourceVersion))
	return s
}

func (s *script) record(phase move.Phase) remedy.Command {
	state := s.in.state
	state.Phase = phase
	return remedy.On("annotate --overwrite", "ConfigMap", s.in.Namespace, names.ChoicesConfigMap).With(move.Mark + "=" + s.json(state))
}

func (s *script) explain(sentence string) { fmt.Fprintf(&s.text, "\n# %s\n", sentence) }

func (s *script) run(commands ...remedy.Command) {
	for _, command := range commands {
		fmt.Fprintln(&s.text, command.For(s.in.Client.Target.ForCommands()))
	}
}

// feed runs a command with text as its input. The shell expands nothing in it, and no line of YAML or JSON can be the bare delimiter.
func (s *script) feed(command remedy.Command, text string) {
	fmt.Fprintf(&s.text, "%s <<'END-OF-INPUT'\n%s\nEND-OF-INPUT\n", command.For(s.in.Client.Target.ForCommands()), strings.TrimSuffix(text, "\n"))
}

func (s *script) apply(list objects.List) {
	if len(list) == 0 {
		return
	}
	text, err := list.YAML()
	s.err = errors.Join(s.err, err)
	s.feed(remedy.Kubectl("apply", "-f", "-"), string(text))
}

func (s *script) json(value any) string {
	text, err := json.Marshal(value)
	s.err = errors.Join(s.err, err)
	return string(text)
}

// patch merges fields into an object, and leaves alone what upstream's tools have recorded as applied.
func (s *script) patch(kind, namespace, name string, fields map[string]any) {
	s.feed(remedy.On("patch", kind, namespace, name).With("--type", "merge", "--patch-file", "/dev/stdin"), s.json(fields))
}

func (s *script) point(service, component string) {
	patch := s.json(map[string]any{"spec": map[string]any{"selector": map[string]string{names.LabelComponent: component}}})
	s.run(remedy.On("patch", "Service", s.in.Namespace, service).With("--type", "merge", "-p", patch))
}

func (s *script) remove(object *unstructured.Unstructured, flags ...string) {
	kind := object.GroupVersionKind().GroupKind().String()
	s.run(remedy.On("delete --ignore-not-found", kind, object.GetNamespace(), object.GetName()).With(flags...))
}

func (s *script) awaitRollout(components ...string) {
	for _, component := range components {
		s.run(remedy.On("rollout status", "Deployment", s.in.Namespace, names.Workload(component)).With(rolloutTimeout))
	}
}

func (s *script) awaitDNS() {
	s.explain("Proxies go on using their last DNS answer for a while, so the pods in it must keep running.")
	s.run(remedy.Program("sleep", fmt.Sprint(math.Ceil(float64(s.in.state.DNSWait.Duration)/float64(time.Second)))))
}

// removeBridge deletes the objects that have the move's label and match a further selector. The pods go first, as they need the rest to stop cleanly.
func (s *script) removeBridge(also string) {
	selector, namespace := move.Mark+"="+s.in.Namespace+also, s.in.Namespace
	s.run(remedy.Kubectl("delete", "deployments", "-n", namespace, "-l", selector, "--cascade=foreground", rolloutTimeout),
		remedy.Kubectl("delete", "poddisruptionbudgets,services,configmaps,secrets,rolebindings,roles", "-n", namespace, "-l", selector),
		remedy.Kubectl("delete", "mutatingwebhookconfigurations,clusterrolebindings,clusterroles", "-l", selector))
}

// end tells the user that the step is complete, since an interrupted script says nothing.
func (s *script) end(message string) (string, error) {
	fmt.Fprintf(&s.text, "%s >&2\n}\n", remedy.Program("echo", message))
	return s.text.String(), s.err
}
