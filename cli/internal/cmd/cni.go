package cmd

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/values"
)

// addCNI gives each staged command its cni subcommand, and adds upstream's spelling of the first.
func addCNI(root *cobra.Command, e *env) {
	subcommands := map[string]*cobra.Command{
		"install": newRenderCNI(e, false), "upgrade": newRenderCNI(e, true), "prune": newPruneCNI(e), "uninstall": newUninstallCNI(e),
	}
	for _, parent := range root.Commands() {
		if subcommand, ok := subcommands[parent.Name()]; ok {
			parent.AddCommand(subcommand)
		}
	}
	alias := newRenderCNI(e, false)
	alias.Use, alias.Short = "install-cni", "The same as 'install cni'"
	root.AddCommand(alias)
}

func newCNICommand(e *env, short, example string) *cobra.Command {
	return &cobra.Command{Use: "cni", Short: short, Example: example, Args: cobra.NoArgs, PreRunE: func(*cobra.Command, []string) error {
		if len(validation.IsDNS1123Label(e.cniNamespace)) > 0 {
			return fmt.Errorf("--cni-namespace %q is not a namespace: use at most 63 lower-case letters, digits and hyphens",
				e.cniNamespace)
		}
		return nil
	}}
}

func cniFlagTable() []valueFlag {
	shared := []string{
		"no-namespace", "registry", "image-pull-policy", "proxy-uid", "proxy-gid",
		"inbound-port", "outbound-port", "control-port", "admin-port", "skip-inbound-ports", "skip-outbound-ports",
	}
	return append(slices.DeleteFunc(valueFlagTable(), func(flag valueFlag) bool {
		return !slices.Contains(shared, flag.name)
	}), []valueFlag{
		{"cni-image", "image.name", textFlag, "the plugin's image, with or without a tag"},
		{"cni-image-version", "image.version", textFlag, "the plugin image's tag"},
		{"cni-log-level", "logLevel", textFlag, "debug, info or warn"},
		{"dest-cni-net-dir", "destCNINetDir", textFlag, "where each node keeps its network configuration"},
		{"dest-cni-bin-dir", "destCNIBinDir", textFlag, "where each node keeps its CNI programs"},
		{"priority-class-name", "priorityClassName", textFlag, "the DaemonSet's PriorityClass"},
		{"redirect-ports", "proxyInit.redirectPorts", commaFlag, "the only inbound ports to redirect"},
		{"use-wait-flag", "proxyInit.useWaitFlag", boolFlag, "wait for the iptables lock"},
	}...)
}

func newRenderCNI(e *env, upgrade bool) *cobra.Command {
	cmd := newCNICommand(e, "Print the optional stage that replaces the privileged init container",
		"  linkerd install cni | kubectl apply -f -")
	f, flags := &stageFlags{stages: stages{cni: true}, upgrade: upgrade}, cmd.Flags()
	f.output.register(flags)
	f.values.register(flags, cniFlagTable(), values.SchemaOf[values.CNI]())
	flags.BoolVar(&f.skipChecks, "skip-checks", false, "do not run the pre-checks")
	flags.BoolVar(&f.force, "force", false, "go ahead despite version skew or lost choices")
	flags.BoolVar(&f.explain, "explain", false, "print a table of the permissions granted, instead of the manifests")
	if upgrade {
		cmd.Short, cmd.Example = "Print the CNI stage again, keeping its choices", "  linkerd upgrade cni | kubectl apply -f -"
		f.registerUpgrade(flags)
	} else {
		flags.BoolVar(&f.ignoreCluster, "ignore-cluster", false, "render as for an empty cluster, without contacting one")
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd, e) }
	return cmd
}

func newPruneCNI(e *env) *cobra.Command {
	cmd := newCNICommand(e, "Print what is left over from an earlier CNI stage", "  linkerd prune cni | kubectl delete -f -")
	e.buildPrune(cmd, stages{cni: true})
	return cmd
}

func newUninstallCNI(e *env) *cobra.Command {
	cmd := newCNICommand(e, "Print the CNI stage's objects to delete", "  linkerd uninstall cni | kubectl delete --ignore-not-found -f -")
	e.buildUninstall(cmd, stages{cni: true})
	cmd.Flags().Lookup("force").Usage = "go ahead though pods depend on the plugin"
	return cmd
}
