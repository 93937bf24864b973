// Package refill writes the objects that the chart renders empty and a controller fills, even after their deletion.
package refill

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// Delay is how long a deleted object stays so: long enough to tell an accident from an uninstall, which must leave no key behind.
const Delay = 2 * time.Second

// refusalPause spaces out attempts where create is not granted, as in an install with no admission policy to confine it.
const refusalPause = time.Minute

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
	refusedUntil time.Time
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
		return fmt.Errorf("%s was deleted, and will be created again unless the control plane is being removed", w.Name)
	}
	if now.Before(w.refusedUntil) {
		return w.refusal()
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
	if apierrors.IsForbidden(err) {
		w.refusedUntil = now.Add(refusalPause)
		return w.refusal()
	}
	return err
}

func (w *Writer[T]) refusal() error {
	return fmt.Errorf("%s was deleted, and this account may not create it; apply the control-plane stage again", w.Name)
}

func (w *Writer[T]) uninstalling() bool {
	select {
	case <-w.App.Draining:
		return true
	default:
		return errors.Is(w.Mesh.Err(), live.ErrMissing)
	}
}
