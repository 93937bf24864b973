// Package remedy builds the commands that the CLI suggests. A command stays a value until it is printed for a cluster.
package remedy

import (
	"slices"
	"strings"
)

// A Command is a shell pipeline.
type Command []step

// A step is one program of a pipeline.
type step struct {
	program string
	// contextFlag is how the program chooses a kubeconfig context. It is empty for one that does not talk to a cluster.
	contextFlag string
	// args are quoted for the shell.
	args []string
}

// A Target is the cluster that a printed command addresses. The zero value is the current context.
type Target struct{ Kubeconfig, Context string }

// Kubectl returns a command of kubectl. Like every constructor here, it takes each argument as one word and quotes it.
func Kubectl(args ...string) Command { return Command{{"kubectl", "--context", nil}}.With(args...) }

// Linkerd returns a command of this CLI.
func Linkerd(args ...string) Command { return Command{{"linkerd", "--context", nil}}.With(args...) }

// Program returns a command of a program that takes no kubeconfig, such as a cloud's CLI.
func Program(name string, args ...string) Command { return Command{{program: name}}.With(args...) }

// Sudo returns a command that changes the user's own machine.
func Sudo(args ...string) Command { return Command{{program: "sudo"}}.With(args...) }

// With adds arguments to the last program of the pipeline.
func (c Command) With(args ...string) Command {
	for _, arg := range args {
		c = c.withQuoted(quote(arg))
	}
	return c
}

func (c Command) withQuoted(text string) Command {
	c = slices.Clone(c)
	last := &c[len(c)-1]
	last.args = append(slices.Clip(last.args), text)
	return c
}

// Pipe passes the command's output through further commands.
func (c Command) Pipe(next ...Command) Command { return slices.Concat(c, slices.Concat(next...)) }

// Apply pipes the manifests that the command prints to kubectl apply.
func (c Command) Apply() Command { return c.Pipe(Kubectl("apply", "-f", "-")) }

// Delete pipes the manifests that the command prints to kubectl delete.
func (c Command) Delete() Command { return c.Pipe(Kubectl("delete", "--ignore-not-found", "-f", "-")) }

// For prints the command so that each of its programs addresses target.
func (c Command) For(target Target) string {
	var steps []string
	for _, step := range c {
		words := []string{step.program}
		if step.contextFlag != "" && target.Kubeconfig != "" {
			words = append(words, "--kubeconfig", quote(target.Kubeconfig))
		}
		if step.contextFlag != "" && target.Context != "" {
			words = append(words, step.contextFlag, quote(target.Context))
		}
		steps = append(steps, strings.Join(append(words, step.args...), " "))
	}
	return strings.Join(steps, " | ")
}

// String prints the command for the current context.
func (c Command) String() string { return c.For(Target{}) }

// Print prints each of commands for the target.
func (t Target) Print(commands []Command) (lines []string) {
	for _, command := range commands {
		lines = append(lines, command.For(t))
	}
	return lines
}

// quote makes text one word for a POSIX shell.
func quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@=,+"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
