// Package profilejob creates the control plane's ServiceProfiles for a bare install, which cannot hold them beside their CRD.
package profilejob

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/internal/serviceprofile"
)

const (
	retryInterval = 250 * time.Millisecond
	// After this the Job's own back-off takes over, and the failure shows in the pod's status.
	timeout = time.Minute
)

// Command returns the create-profiles subcommand.
func Command() *cobra.Command {
	var kubeconfig string
	cmd := &cobra.Command{
		Use:   "create-profiles JSON...",
		Short: "Apply ServiceProfiles, once their CRD is served",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, profiles []string) error {
			config, err := kube.FindConfig(kubeconfig)
			if err != nil {
				return err
			}
			client, err := dynamic.NewForConfig(config)
			if err != nil {
				return err
			}
			for _, profile := range profiles {
				if err := apply(cmd.Context(), client, profile, cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig to use outside a cluster")
	return cmd
}

func apply(ctx context.Context, client dynamic.Interface, text string, log io.Writer) error {
	profile := &unstructured.Unstructured{}
	if err := profile.UnmarshalJSON([]byte(text)); err != nil {
		return fmt.Errorf("reading a ServiceProfile: %w", err)
	}
	// A later staged upgrade goes through kubectl apply, which expects to find this.
	profile.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: text})
	resource := schema.GroupVersionResource{Group: serviceprofile.Group, Version: serviceprofile.Version, Resource: serviceprofile.Resource}
	var last error
	if wait.PollUntilContextTimeout(ctx, retryInterval, timeout, true, func(ctx context.Context) (bool, error) {
		_, last = client.Resource(resource).Namespace(profile.GetNamespace()).
			Apply(ctx, profile.GetName(), profile, metav1.ApplyOptions{FieldManager: "linkerd", Force: true})
		return last == nil, nil
	}) != nil {
		return fmt.Errorf("applying ServiceProfile %s: %w", profile.GetName(), last)
	}
	fmt.Fprintln(log, "applied ServiceProfile", profile.GetName())
	return nil
}
