// Package lookup finds out whether the objects that a user has named exist, and what a misspelt name was meant to be.
// It reads only metadata, with the user's own rights.
package lookup

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/metadata"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/suggest"
)

// maxCandidates bounds the names that are listed only to suggest one of them.
const maxCandidates = 2000

const (
	kindNamespace = "namespace"
	kindAccount   = "ServiceAccount"
)

// An Object is a workload, a pod, a Service, a ServiceAccount or a namespace. For all but the last, no Namespace means any.
type Object struct{ Kind, Namespace, Name string }

// Namespace returns the Object that is a namespace itself.
func Namespace(name string) Object { return Object{Kind: kindNamespace, Name: name} }

// Account returns the Object that is a ServiceAccount.
func Account(namespace, name string) Object { return Object{kindAccount, namespace, name} }

func (o Object) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// IsNamespace reports whether the object is a namespace itself.
func (o Object) IsNamespace() bool { return o.Kind == kindNamespace }

func (o Object) inAnyNamespace() bool { return o.Namespace == "" && !o.IsNamespace() }

// siblings returns the client for the objects of the same kind and namespace.
func (o Object) siblings(client metadata.Interface) metadata.ResourceInterface {
	return client.Resource(inspect.Resource(strings.ToLower(o.Kind))).Namespace(o.Namespace)
}

// Missing is an object that does not exist.
type Missing struct {
	Object

	// Nearest is the name that was probably meant, if there is one.
	Nearest string
	// FromFiles says that only manifests were searched, so a cluster may have the object all the same.
	FromFiles bool
}

func (m *Missing) String() string {
	text := m.Object.String() + " does not exist"
	if m.FromFiles {
		text = "the files hold no " + m.Object.String()
	} else if m.inAnyNamespace() {
		text += " in any namespace"
	}
	if m.Nearest != "" {
		text += " (the nearest is " + m.Nearest + ")"
	}
	return text
}

// Find returns nil if the object exists, which takes one request. If its namespace is what is missing, Find returns that.
// After an error, such as Forbidden, nothing is known about the object.
func Find(ctx context.Context, client metadata.Interface, object Object) (*Missing, error) {
	if found, err := exists(ctx, client, object); found || err != nil {
		return nil, err
	}
	// The object is missing whatever follows, so a failure from here on costs only the suggestion.
	list, err := object.siblings(client).List(ctx, metav1.ListOptions{Limit: maxCandidates})
	var candidates []string
	if err == nil {
		for i := range list.Items {
			candidates = append(candidates, list.Items[i].Name)
		}
	}
	if len(candidates) == 0 && object.Namespace != "" {
		if namespace, _ := Find(ctx, client, Namespace(object.Namespace)); namespace != nil {
			return namespace, nil
		}
	}
	return &Missing{Object: object, Nearest: suggest.Near(object.Name, candidates)}, nil
}

func exists(ctx context.Context, client metadata.Interface, object Object) (bool, error) {
	if object.inAnyNamespace() {
		list, err := object.siblings(client).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", object.Name).String()})
		return err == nil && len(list.Items) > 0, err
	}
	_, err := object.siblings(client).Get(ctx, object.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
