package stage

import (
	"fmt"

	"example.com/linkerd/internal/names"
)

// Command returns a command line of this CLI for a control plane's namespace.
func Command(words, namespace string) string {
	if namespace == names.DefaultNamespace {
		return "linkerd " + words
	}
	return "linkerd " + words + " -l " + namespace
}

// CNICommand returns a command line of this CLI for the CNI stage in a namespace.
func CNICommand(verb, namespace string) string {
	if namespace == names.DefaultCNINamespace {
		return "linkerd " + verb + " cni"
	}
	return "linkerd " + verb + " cni --cni-namespace " + namespace
}

// ApplyCommand returns a command line of this CLI, piped into kubectl apply.
func (r Request) ApplyCommand(words string) string {
	return Command(words, r.Namespace) + " | kubectl apply -f -"
}

// ExtensionWarning describes the harm done by an APIService whose server is not running.
func ExtensionWarning(apiService string) string {
	return fmt.Sprintf("APIService %s has nothing behind it, which fails discovery and keeps every namespace from being deleted", apiService)
}
