package bundle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/names"
)

const (
	// maxPods is how many pods of one namespace have their logs read.
	maxPods     = 50
	maxLogLines = 5000
	maxLogBytes = 2 << 20
	// The API can only cut a log's end off, so more is fetched than is kept.
	maxFetchedBytes = 16 * maxLogBytes
)

// readPods reads the logs of the mesh's containers, never an application's, and the controllers' metrics.
func (c *collector) readPods(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(requests)
	var controllers []corev1.Pod
	for _, list := range c.lists {
		for _, pod := range c.choosePods(list) {
			for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
				if cluster.IsOurs(pod.Labels) || cluster.IsInjected(status.Name) {
					group.Go(func() error { c.readLogs(ctx, pod, &status); return nil })
				}
			}
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && components.IsCore(pod.Labels[names.LabelComponent]) {
				controllers = append(controllers, *pod)
			}
		}
	}
	for _, answer := range inspect.ControllerMetrics(ctx, c.client, controllers) {
		if file := path.Join("metrics", answer.Pod.Name+".txt"); answer.Err != nil {
			c.miss(file, reasonOf(answer.Err))
		} else {
			c.addText(file, string(answer.Value))
		}
	}
	_ = group.Wait() // failures are gaps
}

// choosePods returns the mesh's pods in a list. If there are too many, those in trouble come first.
func (c *collector) choosePods(list objects.List) (pods []*corev1.Pod) {
	for _, object := range list {
		if object.GetKind() != "Pod" {
			return nil
		}
		if pod, err := objects.As[corev1.Pod](object); err != nil {
			c.miss(objects.Describe(object), err.Error())
		} else if cluster.IsOurs(pod.Labels) || cluster.ProxyContainer(pod) != nil {
			pods = append(pods, pod)
		}
	}
	if len(pods) <= maxPods {
		return pods
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(faultScore(b), faultScore(a)) })
	c.miss(path.Join("logs", pods[0].Namespace), fmt.Sprintf("those of %d more pods", len(pods)-maxPods))
	return pods[:maxPods]
}

func faultScore(pod *corev1.Pod) (score int32) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if score += min(status.RestartCount, 1); !status.Ready && pod.Status.Phase != corev1.PodSucceeded {
			score += 2
		}
	}
	return score
}

func (c *collector) readLogs(ctx context.Context, pod *corev1.Pod, status *corev1.ContainerStatus) {
	read := func(suffix string, previous bool) {
		file := path.Join("logs", pod.Namespace, pod.Name, status.Name+suffix)
		text, err := c.client.CoreV1().PodLogs(pod.Namespace, pod.Name, &corev1.PodLogOptions{
			Container: status.Name, Previous: previous, TailLines: new(int64(maxLogLines)), LimitBytes: new(int64(maxFetchedBytes)),
		}).Do(ctx).Raw()
		if err != nil {
			c.miss(file, reasonOf(err))
			return
		}
		kept, lost := newest(text)
		if lost != "" {
			c.miss(file, lost)
		}
		c.addText(file, kept)
	}
	if status.State.Running != nil || status.State.Terminated != nil {
		read(".log", false)
	}
	if status.LastTerminationState.Terminated != nil {
		read(".previous.log", true)
	}
}

// newest returns the whole lines at the end of a log that fit, and says what that leaves out.
func newest(log []byte) (kept, lost string) {
	if len(log) <= maxLogBytes {
		return string(log), ""
	}
	lost = fmt.Sprintf("the lines before the last %d MiB", maxLogBytes>>20)
	if len(log) >= maxFetchedBytes {
		lost = "the oldest and the newest lines, as they are too long"
	}
	_, lines, _ := bytes.Cut(log[len(log)-maxLogBytes:], []byte("\n"))
	return string(lines), lost
}
