package compat_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// hiddenFlags work but are left out of the help. Whoever hides a released flag adds it here.
func hiddenFlags() map[string][]string {
	return map[string][]string{
		"linkerd":                       {"--control-plane-namespace", "-L"},
		"linkerd inject":                {"--proxy-cpu", "--proxy-memory"},
		"linkerd install":               {"--disable-heartbeat", "-L"},
		"linkerd install control-plane": {"--disable-heartbeat"},
		"linkerd upgrade":               {"--disable-heartbeat"},
		"linkerd upgrade control-plane": {"--disable-heartbeat"},
	}
}

var (
	// In cobra's help, one space separates a flag from the name of its value, and at least two from its description.
	flagLine    = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( \S)?`)
	commandList = regexp.MustCompile(`(?m)^\S.*Commands:\n((?:  .*\n)+)`)
	aliasLine   = regexp.MustCompile(`(?m)^Aliases:\n  (.*)`)
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	user := harness.NoCluster(t)
	hold(t, "commands", append(commandFacts(t, user, "linkerd"), commandFacts(t, user, "linkerd-controller")...))
}

// commandFacts reads the help of a command and of every command below it.
func commandFacts(t *testing.T, user *harness.User, path ...string) []string {
	t.Helper()
	command := strings.Join(path, " ")
	run := func(args ...string) harness.Result { return user.Run(t, path[0], slices.Concat(path[1:], args)...) }
	_, help, _ := strings.Cut(run("--help").OK(), "Usage:\n")

	facts := []string{command}
	if aliases := aliasLine.FindStringSubmatch(help); aliases != nil {
		for alias := range strings.SplitSeq(aliases[1], ", ") {
			facts = append(facts, command+" is also called "+alias)
		}
	}
	_, flags, _ := strings.Cut(help, "Flags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		shorthand, flag, takesValue := match[1], match[2], match[3] != ""
		facts = append(facts, flagFact(command, flag, takesValue))
		if shorthand != "" {
			facts = append(facts, command+" "+shorthand+" is "+flag)
		}
	}
	for _, flag := range hiddenFlags()[command] {
		result := run("--help", flag)
		if takesValue := strings.Contains(result.Stderr, "flag needs an argument"); takesValue || result.Code == 0 {
			facts = append(facts, flagFact(command, flag, takesValue))
		}
	}
	for _, list := range commandList.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(list[1]) {
			facts = append(facts, commandFacts(t, user, append(slices.Clip(path), strings.Fields(line)[0])...)...)
		}
	}
	return facts
}

func flagFact(command, flag string, takesValue bool) string {
	if takesValue {
		return command + " " + flag + " VALUE"
	}
	return command + " " + flag
}

// With no cluster, check still reports every check, as failed or skipped.
func TestCheckIDs(t *testing.T) {
	t.Parallel()
	var facts []string
	for _, category := range checktest.Run(t, harness.NoCluster(t), "--wait", "0").Categories {
		for _, result := range category.Checks {
			facts = append(facts, result.ID+" in "+category.CategoryName)
		}
	}
	hold(t, "checks", facts)
}
