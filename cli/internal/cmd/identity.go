package cmd

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/pki"
)

const podNamespaceUsage = "the pods' namespace (default: that of the kubeconfig's context)"

type identityOptions struct {
	namespace, selector string
	pem                 bool
}

func newIdentity(e *env) *cobra.Command {
	var o identityOptions
	cmd := &cobra.Command{
		Use:   "identity [POD | KIND/NAME]...",
		Short: "Show the certificate that a pod's proxy presents",
		Example: `  linkerd identity -n shop web-6d4b75cb6d-x2k7p
  linkerd identity -n shop --selector app=web
  linkerd identity -n shop deploy/web --pem | openssl x509 -text`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), e, args) },
	}
	cmd.Flags().StringVarP(&o.namespace, "namespace", "n", "", podNamespaceUsage)
	cmd.Flags().StringVar(&o.selector, "selector", "", "choose the pods by label")
	cmd.Flags().BoolVar(&o.pem, "pem", false, "print the certificates as PEM")
	return cmd
}

func (o identityOptions) run(ctx context.Context, e *env, args []string) error {
	if (len(args) == 0) == (o.selector == "") {
		return errors.New("name the pods, or choose them with --selector, but not both")
	}
	if _, err := labels.Parse(o.selector); err != nil {
		return fmt.Errorf("--selector %q: %w", o.selector, err)
	}
	client, err := e.cluster.Connect(ctx)
	if err != nil {
		return err
	}
	var pods []corev1.Pod
	if namespace := cmp.Or(o.namespace, client.DefaultNamespace); o.selector != "" {
		pods, err = inspect.Running(ctx, client, namespace, o.selector)
	} else {
		pods, err = podsOf(ctx, client, namespace, args)
	}
	if err != nil {
		return err
	}
	return printAnswers(e, inspect.Chains(ctx, client, pods), func(pod *corev1.Pod, chain []*x509.Certificate) string {
		if o.pem {
			return string(pki.EncodeCerts(chain...))
		}
		return inspect.DescribeChain(pod, chain, e.clock.Now())
	})
}

func podsOf(ctx context.Context, client *cluster.Client, namespace string, targets []string) ([]corev1.Pod, error) {
	var all []corev1.Pod
	for _, text := range targets {
		target, err := inspect.ParseTarget(text, namespace)
		if err != nil {
			return nil, err
		}
		pods, err := target.Pods(ctx, client)
		if err != nil {
			return nil, err
		}
		all = append(all, pods...)
	}
	return all, nil
}

// printAnswers prints each pod's answer under a heading that PEM and Prometheus readers skip, and fails if any pod gave none.
func printAnswers[T any](e *env, answers []inspect.Answer[T], format func(*corev1.Pod, T) string) error {
	var outcome error
	for i, answer := range answers {
		name := answer.Pod.Namespace + "/" + answer.Pod.Name
		if answer.Err != nil {
			e.notef("Error: pod %s: %v", name, answer.Err)
			outcome = errReported
		} else if _, err := fmt.Fprintf(e.Out, "# POD %s (%d of %d)\n%s", name, i+
			1, len(answers), format(answer.Pod, answer.Value)); err != nil {
			return err
		}
	}
	return outcome
}
