package cmd

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/textfile"
	"example.com/linkerd/internal/version"
	"example.com/linkerd/pkg/podmutation"
)

type flagKind int

const (
	textFlag flagKind = iota
	boolFlag
	// negatedFlag sets its value to false.
	negatedFlag
	numberFlag
	listFlag
	// commaFlag gathers a list into one text.
	commaFlag
	// pairsFlag gathers KEY=VALUE pairs into a mapping.
	pairsFlag
)

// A valueFlag is a short spelling of one value. It counts as a choice only when it is given, so defaults stay in the chart.
type valueFlag struct {
	name, path string
	kind       flagKind
	usage      string
}

func valueFlagTable() []valueFlag {
	return []valueFlag{
		{"webhook-ca", "webhookCA", textFlag, "who makes the webhook CA: generated (default), controller or cert-manager"},
		{"fail-closed", "failClosed", boolFlag, "refuse every pod in scope while the injector is down"},
		{"exclude-namespaces", "excludeNamespaces", listFlag, "namespaces that never depend on a webhook"},
		{"no-rbac", "createRBAC", negatedFlag, "print no bindings, as you grant the roles yourself"},
		{"no-namespace", "createNamespace", negatedFlag, "print no Namespace, as it already exists"},
		{"linkerd-cni-enabled", "cniEnabled", boolFlag, "leave traffic redirection to the CNI stage"},
		{"viz", "viz", boolFlag, "add Prometheus, the metrics API, the dashboard and Grafana; give it to both stages"},
		{"tap", "tap", boolFlag, "add linkerd-tap, which shows live requests to those allowed; give it to both stages"},
		{"prometheus-url", "prometheus.url", textFlag, "with --viz, query this Prometheus and install none"},

		{"ha", "highAvailability", boolFlag,
			"run three replicas of each component, spread out, that stand in for one another; give it to both stages"},
		{"registry", "registry", textFlag, "registry and path of all images (or $LINKERD_DOCKER_REGISTRY)"},
		{"controller-image", "controller.image", textFlag, "the controller image"},
		{"image-pull-policy", "imagePullPolicy", textFlag, "the pull policy of every image"},
		{"cluster-domain", "clusterDomain", textFlag, "the DNS suffix of the cluster's Services"},
		{"controller-replicas", "controller.replicas", numberFlag, "replicas of each component"},
		{"controller-log-level", "controller.logLevel", textFlag, "debug, info, warn or error"},
		{"controller-uid", "controller.uid", numberFlag, "the user that the controllers run as"},
		{"controller-gid", "controller.gid", numberFlag, "the group that the controllers run as"},
		{"identity-trust-domain", "identityTrustDomain", textFlag, "the suffix of every mesh identity"},
		{"identity-issuance-lifetime", "identity.issuanceLifetime", textFlag, "how long a proxy's certificate lasts"},
		{"identity-clock-skew-allowance", "identity.clockSkewAllowance", textFlag, "how far a proxy's certificate is backdated"},
		{"identity-external-issuer", "identity.externalIssuer", boolFlag, "something else keeps the issuer's Secret"},
		{"identity-external-ca", "identity.externalCA", boolFlag, "something else keeps the trust roots ConfigMap"},
		{"proxy-image", "proxy.image.name", textFlag, "the proxy image, with or without a tag"},
		{"proxy-version", "proxy.image.version", textFlag, "the proxy image's tag"},
		{"proxy-log-level", "proxy.logLevel", textFlag, "the proxy's log filter"},
		{"proxy-uid", "proxy.uid", numberFlag, "the user that the proxy runs as"},
		{"proxy-gid", "proxy.gid", numberFlag, "the group that the proxy runs as"},
		{"proxy-cpu-request", "proxy.resources.cpu.request", textFlag, "the proxy's CPU request"},
		{"proxy-cpu-limit", "proxy.resources.cpu.limit", textFlag, "the proxy's CPU limit"},
		{"proxy-memory-request", "proxy.resources.memory.request", textFlag, "the proxy's memory request"},
		{"proxy-memory-limit", "proxy.resources.memory.limit", textFlag, "the proxy's memory limit"},
		{"inbound-port", "proxy.ports.inbound", numberFlag, "the proxy's inbound port"},
		{"outbound-port", "proxy.ports.outbound", numberFlag, "the proxy's outbound port"},
		{"control-port", "proxy.ports.control", numberFlag, "the proxy's control port"},
		{"admin-port", "proxy.ports.admin", numberFlag, "the proxy's admin port"},
		{"skip-inbound-ports", "proxyInit.ignoreInboundPorts", commaFlag, "inbound ports and ranges that bypass the proxy"},
		{"skip-outbound-ports", "proxyInit.ignoreOutboundPorts", commaFlag, "outbound ports and ranges that bypass the proxy"},
		{"default-inbound-policy", "proxy.defaultInboundPolicy", textFlag, "who may call a meshed pod"},
		{"enable-external-profiles", "proxy.enableExternalProfiles", boolFlag,
			"have the proxy ask about names outside the cluster, which have no profiles here"},
		{"ignore-pods-with-host-network", "ignorePods.withHostNetwork", boolFlag, "PodMutations skip pods on the host network"},
		{"ignore-pods-with-annotation", "ignorePods.withAnnotation", pairsFlag,
			"PodMutations skip pods that have this KEY=VALUE (repeatable)"},
		{"ignore-pods-without-annotation", "ignorePods.withoutAnnotation", pairsFlag,
			"PodMutations skip pods that lack this KEY=VALUE (repeatable)"},
	}
}

// valueFlags are all the flags by which a command's user chooses values.
type valueFlags struct {
	flags        *pflag.FlagSet
	table        []valueFlag
	sources      values.Sources
	podMutations []string
}

// register adds the flags of the table whose value one of the schemas accepts.
func (v *valueFlags) register(flags *pflag.FlagSet, table []valueFlag, schemas ...values.Schema) {
	v.flags = flags
	flags.StringSliceVarP(&v.sources.Files, "values", "f", nil, "a YAML or JSON file of values (repeatable)")
	flags.StringArrayVar(&v.sources.Set, "set", nil, "set values, as in a.b=1,c=2 (repeatable)")
	flags.StringArrayVar(&v.sources.SetString, "set-string", nil, "set values, always as text (repeatable)")
	flags.StringArrayVar(&v.sources.SetFile, "set-file", nil, "set values to the content of files, as in KEY=PATH (repeatable)")
	accepted := func(path string) bool {
		key, _, _ := strings.Cut(path, ".")
		return slices.ContainsFunc(schemas, func(schema values.Schema) bool { return schema.Accepts(key) })
	}
	if accepted("podMutations") {
		flags.StringArrayVar(&v.podMutations, "pod-mutation", nil, "a PodMutation file, applied in order after the sidecar (repeatable)")
	}
	for _, flag := range table {
		if !accepted(flag.path) {
			continue
		}
		v.table = append(v.table, flag)
		switch flag.kind {
		case textFlag:
			flags.String(flag.name, "", flag.usage)
		case boolFlag, negatedFlag:
			flags.Bool(flag.name, false, flag.usage)
		case numberFlag:
			flags.Int64(flag.name, 0, flag.usage)
		case listFlag, commaFlag:
			flags.StringSlice(flag.name, nil, flag.usage)
		case pairsFlag:
			flags.StringArray(flag.name, nil, flag.usage)
		}
	}
}

// read returns the user's values, not yet checked. A flag of its own beats --set, which beats a file.
func (v *valueFlags) read(e *env) (values.Tree, error) {
	tree, err := v.sources.Read(e.In)
	if err != nil {
		return nil, err
	}
	if registry := e.getenv("LINKERD_DOCKER_REGISTRY"); registry != "" && v.flags.Lookup("registry") != nil && tree["registry"] == nil {
		tree["registry"] = registry
	}
	for _, flag := range v.table {
		given := v.flags.Lookup(flag.name)
		if !given.Changed {
			continue
		}
		value, err := flag.value(given.Value)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag.name, err)
		}
		if image, ok := value.(string); ok && strings.HasSuffix(flag.path, "image.name") {
			if name, tag := splitTag(image); tag != "" {
				value = name
				values.Set(tree, strings.TrimSuffix(flag.path, "name")+"version", tag)
			}
		}
		values.Set(tree, flag.path, value)
	}
	if registry, ok := tree["registry"].(string); ok {
		tree["registry"] = strings.TrimSuffix(registry, "/")
	}
	if len(v.podMutations) > 0 {
		tree["podMutations"], err = readPodMutations(e, v.podMutations)
	}
	return tree, err
}

// splitTag returns an image's name, and its tag with any digest.
func splitTag(image string) (name, tag string) {
	start := strings.LastIndex(image, "/") + 1
	last, tag, _ := strings.Cut(image[start:], ":")
	// A digest alone decides what is pulled, so the pinned tag beside it is only a label.
	if name, algorithm, ok := strings.Cut(last, "@"); ok {
		last, tag = name, version.Proxy+"@"+algorithm+":"+tag
	}
	return image[:start] + last, tag
}

func (f valueFlag) value(given pflag.Value) (any, error) {
	var items []string
	if slice, ok := given.(pflag.SliceValue); ok {
		items = slice.GetSlice()
	}
	switch f.kind {
	case boolFlag, negatedFlag:
		return (given.String() == "true") == (f.kind == boolFlag), nil
	case numberFlag:
		return strconv.ParseInt(given.String(), 10, 64)
	case commaFlag:
		return strings.Join(items, ","), nil
	case listFlag:
		list := []any{}
		for _, item := range items {
			list = append(list, strings.TrimSpace(item))
		}
		return list, nil
	case pairsFlag:
		pairs := values.Tree{}
		for _, item := range items {
			key, value, ok := strings.Cut(item, "=")
			if !ok {
				return nil, fmt.Errorf("%q is not KEY=VALUE", item)
			}
			pairs[key] = value
		}
		return pairs, nil
	default:
		return given.String(), nil
	}
}

func readPodMutations(e *env, paths []string) ([]any, error) {
	var list []any
	for _, path := range paths {
		text, err := textfile.Read(path, e.In)
		if err != nil {
			return nil, fmt.Errorf("--pod-mutation: %w", err)
		}
		mutations, err := podmutation.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("--pod-mutation %s: %w", path, yamledit.Explain(string(text), err))
		}
		for _, mutation := range mutations {
			tree, err := values.ToTree(json.RawMessage(mutation.JSON()))
			if err != nil {
				return nil, err
			}
			list = append(list, tree)
		}
	}
	return list, nil
}

// noteUnused tells the user of values that belong to a stage which this command does not print.
func noteUnused(e *env, other values.Tree, own values.Schema, stage string) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(other)), own.Accepts)
	if len(keys) > 0 {
		e.notef("These values belong to the %s stage and have no effect here: %s.", stage, strings.Join(keys, ", "))
	}
}
