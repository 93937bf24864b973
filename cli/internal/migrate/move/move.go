// Package move holds what a cluster records of a move from upstream Linkerd, for the steps that make it and the commands that must know of it.
package move

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
)

const (
	// Mark is the annotation of the ConfigMap linkerd-config that holds the State.
	// It is also the label of every object that going back deletes, with the control plane's namespace as its value.
	Mark = "linkerd.io/migration"
	// ValuesKey is the key of that ConfigMap under which upstream stores its settings.
	ValuesKey = "values"
	// RetiredOwner replaces "helm" in the owner label of a release's records, after which Helm no longer finds the release.
	RetiredOwner = "linkerd-migrate"
	// PolicyService is the name by which upstream's proxies seek policy.
	PolicyService = "linkerd-policy"
)

// A Phase says how far a move has come. Each step records one phase before its first change and another after its last.
type Phase string

// The phases, in their order. The empty one means that no move has begun.
const (
	Starting  Phase = "starting"
	Started   Phase = "started"
	Switching Phase = "switching"
	Switched  Phase = "switched"
	Finishing Phase = "finishing"
	Finished  Phase = "finished"
	Returning Phase = "returning"
)

// A State is the record of a move.
type State struct {
	Phase Phase `json:"phase"`
	// Values is the hash of upstream's settings as they were converted.
	Values string `json:"values"`
	// DNSWait is how long a proxy may go on using a DNS answer.
	DNSWait metav1.Duration `json:"dnsWait"`
	// SoakUntil is when the last of the certificates that upstream issued expires.
	SoakUntil time.Time `json:"soakUntil,omitzero"`
	// Accepted holds a short hash of each risk that the user has seen and chosen to take.
	Accepted []string `json:"accepted,omitempty"`
	// Upstream says that the ConfigMap is still upstream's.
	Upstream bool `json:"-"`
}

// Parse reads the state from the ConfigMap linkerd-config.
func Parse(configMap *corev1.ConfigMap) (State, error) {
	state := State{Upstream: configMap.Labels[names.LabelStage] == "" && configMap.Data[ValuesKey] != ""}
	text, marked := configMap.Annotations[Mark]
	if !marked {
		return state, nil
	}
	known := []Phase{Starting, Started, Switching, Switched, Finishing, Finished, Returning}
	if json.Unmarshal([]byte(text), &state) != nil || !slices.Contains(known, state.Phase) {
		return state, fmt.Errorf("the annotation %s of ConfigMap %s/%s is not one that this CLI wrote; "+
			"use the CLI that began the move from upstream, or remove the annotation if there is no move", Mark, configMap.Namespace, configMap.Name)
	}
	return state, nil
}

// Read returns the state of a namespace. It is the zero value if there is no ConfigMap, or if the user may not read it.
func Read(ctx context.Context, source stored.Source, namespace string) (State, error) {
	configMap, err := stored.ConfigMap(ctx, source, namespace, names.ChoicesConfigMap)
	if state := stored.StateOf(err); state == stored.Missing || state == stored.Forbidden {
		return State{}, nil
	} else if err != nil {
		return State{}, err
	}
	return Parse(configMap)
}

// UnderWay reports whether a move has begun, and has been neither finished nor undone.
func (s State) UnderWay() bool { return s.Phase != "" && s.Phase != Finished }

// Next returns the command for the next step, which is the last one again if that was interrupted.
func (s State) Next(namespace string) remedy.Command {
	word := map[Phase]string{
		"": "start", Starting: "start", Started: "switch", Switching: "switch", Switched: "finish", Finishing: "finish", Returning: "--back",
	}[s.Phase]
	return Command(namespace, word).Pipe(remedy.Program("sh"))
}

// Command returns a command line of linkerd migrate.
func Command(namespace string, words ...string) remedy.Command {
	return remedy.Linkerd("migrate").With(words...).ForPlane(namespace)
}

// Guard refuses a command that takes the install for complete, in the middle of a move, when some of its objects are still upstream's.
func Guard(ctx context.Context, source stored.Source, namespace string) error {
	state, err := Read(ctx, source, namespace)
	if err != nil || !state.UnderWay() {
		return err
	}
	return fmt.Errorf("a move from upstream Linkerd is under way in namespace %q, and this command is not safe until it ends; "+
		"'%s' says how to finish or undo it, and 'migrate start' takes new values", namespace, Command(namespace))
}
