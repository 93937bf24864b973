// Package refill writes the objects that the chart renders empty and a controller fills, even after their deletion.
package refill

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// Delay is how long a deleted object stays so: long enough to tell an accident from an uninstall, which must leave no key behind.
const Delay = 2 * time.Second

// ErrLater says that a deleted object is not to be created again yet.
var ErrLater = errors.New("was deleted, and will be created again unless the control plane is being removed")

// A Client writes one kind of object.
type Client[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// A Writer writes one object.
type Writer[T metav1.Object] struct {
	App    *app.App
	Mesh   *live.Value[*config.Mesh]
	Client Client[T]
	Name   string

	deleted      string // the resourceVersion at which the object was last seen before it went
	missingSince time.Time
}

// Write stores object, which is a changed copy of the last one seen, or empty if none was. It fails with Conflict or
// AlreadyExists if another replica wrote first.
func (w *Writer[T]) Write(ctx context.Context, object T, exists bool) error {
	if exists {
		w.missingSince = time.Time{}
		_, err := w.Client.Update(ctx, object, metav1.UpdateOptions{})
		return err
	}
	now := w.App.Clock.Now()
	if w.missingSince.IsZero() || w.deleted != object.GetResourceVersion() {
		w.missingSince, w.deleted = now, object.GetResourceVersion()
	}
	if now.Sub(w.missingSince) < Delay || w.uninstalling() {
		return fmt.Errorf("%s %w", w.Name, ErrLater)
	}
	// The labels and annotations stay, as they tell prune, uninstall and Helm whose object it is.
	object.SetName(w.Name)
	object.SetResourceVersion("")
	object.SetUID("")
	object.SetManagedFields(nil)
	if len(object.GetLabels()) == 0 {
		object.SetLabels(map[string]string{names.LabelNamespace: w.App.Namespace, names.LabelStage: string(names.StageControlPlane)})
	}
	_, err := w.Client.Create(ctx, object, metav1.CreateOptions{})
	return err
}

func (w *Writer[T]) uninstalling() bool {
	select {
	case <-w.App.Draining:
		return true
	default:
		return errors.Is(w.Mesh.Err(), live.ErrMissing)
	}
}
