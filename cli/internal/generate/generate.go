// Package generate writes least-privilege authorization policy for the traffic that proxies have counted.
//
// It only adds objects, and none of them admits a call that is refused without it. The one change that it makes to an object,
// and only to one of its own, is to enforce a Server.
package generate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// Options say what to write policy for.
type Options struct {
	ControlPlane, Namespace string
	// Enforce has the Servers refuse the callers that are not authorized.
	Enforce bool
	Now     time.Time
}

// A Result is the policy, with what its reader must know.
type Result struct {
	// YAML depends on who called what and on the policy in the cluster, and never on the time or on how often they called.
	YAML []byte
	// Notes are sentences.
	Notes []string
}

// A pod is a meshed pod with what its proxy has counted.
type pod struct {
	*meshpod.Pod
	inspect.Traffic

	// unread is why a proxy that may have had calls could not be asked.
	unread error
}

// Run reads a namespace's pods, proxies and policy, and returns the policy to apply.
func Run(ctx context.Context, client *cluster.Client, options Options) (*Result, error) {
	list, err := client.CoreV1().Pods(options.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: names.LabelNamespace + "=" + options.ControlPlane + ",!" + names.LabelComponent, FieldSelector: workload.Unfinished,
	})
	if err != nil {
		return nil, fmt.Errorf("listing pods in the namespace %s: %w", options.Namespace, err)
	}
	settings, err := policies.ReadSettings(ctx, client, options.ControlPlane, list.Items)
	if err != nil {
		return nil, err
	}
	current, err := settings.Read(ctx, client, options.Namespace)
	if err != nil {
		return nil, err
	}
	if err := current.Err(); err != nil {
		return nil, err
	}
	for _, kind := range written() {
		if _, served := current.Served[kind]; !served {
			return nil, fmt.Errorf("the cluster does not have the CRD %s; a cluster admin adds it with 'linkerd upgrade setup'", kind)
		}
	}
	if version := current.Served[kinds.Server].Version; version != kinds.Get(kinds.Server).Versions[0] {
		return nil, fmt.Errorf("the cluster serves Servers at %s, which has no audit mode; a cluster admin must update the CRD %s",
			version, kinds.Server)
	}
	var pods []*pod
	for _, answer := range inspect.InboundTraffic(ctx, client, list.Items) {
		read := &pod{Pod: meshpod.Read(answer.Pod, settings.Defaults), Traffic: answer.Value}
		if answer.Pod.Status.Phase != corev1.PodPending && !cluster.Finished(answer.Pod) && !read.Terminating {
			read.unread = answer.Err
		}
		if read.Meshed() {
			pods = append(pods, read)
		}
	}
	return plan(current, pods, options)
}

// plan is the part of Run that needs no cluster.
func plan(current *policies.Policy, pods []*pod, options Options) (*Result, error) {
	p := newPlanner(current, pods, options)
	unread := slices.DeleteFunc(slices.Clone(p.pods), func(pod *pod) bool { return pod.unread == nil })
	observed := slices.ContainsFunc(pods, func(pod *pod) bool { return pod.unread == nil && !pod.Since.IsZero() })
	switch {
	case !observed && len(unread) == 0:
		return nil, fmt.Errorf("no pod in the namespace %s runs a proxy of the control plane in %s; name another namespace with -n",
			options.Namespace, options.ControlPlane)
	case !observed:
		return nil, fmt.Errorf("no proxy could be read; pod %s: %w", unread[0].Name, unread[0].unread)
	case options.Enforce && len(unread) > 0:
		return nil, fmt.Errorf("--enforce could refuse the callers of pod %s, which could not be read: %w", unread[0].Name, unread[0].unread)
	}
	p.noteObservation(unread)
	for _, group := range p.groups {
		for _, port := range group.ports() {
			p.port(group, port)
		}
	}
	if err := p.unsafeToEnforce(); err != nil {
		return nil, err
	}
	text, err := p.print()
	p.noteNextStep()
	return &Result{YAML: text, Notes: p.notes}, err
}
