package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// A sidecarFlag of inject stands for an annotation, whose rules check its value.
type sidecarFlag struct {
	name, annotation, usage string
	kind                    sidecarFlagKind
}

type sidecarFlagKind int

const (
	sidecarText sidecarFlagKind = iota
	sidecarList
	sidecarSwitch
)

const sidecarPrefix = "config.linkerd.io/"

// Of two flags for one annotation, the later wins.
var sidecarFlags = []sidecarFlag{
	{"proxy-image", sidecarPrefix + "proxy-image", "the proxy's image, with or without a tag", sidecarText},
	{"proxy-version", sidecarPrefix + "proxy-version", "the tag of the proxy's image", sidecarText},
	{"image-pull-policy", sidecarPrefix + "image-pull-policy", "Always, IfNotPresent or Never", sidecarText},
	{"inbound-port", sidecarPrefix + "inbound-port", "the proxy's port for inbound traffic", sidecarText},
	{"outbound-port", sidecarPrefix + "outbound-port", "the proxy's port for outbound traffic", sidecarText},
	{"control-port", sidecarPrefix + "control-port", "the proxy's control port", sidecarText},
	{"admin-port", sidecarPrefix + "admin-port", "the port of the proxy's probes and metrics", sidecarText},
	{"skip-inbound-ports", inject.AnnotationSkipInboundPorts, "inbound ports and ranges that bypass the proxy", sidecarList},
	{"skip-outbound-ports", sidecarPrefix + "skip-outbound-ports", "outbound ports and ranges that bypass the proxy", sidecarList},
	{"opaque-ports", inject.AnnotationOpaquePorts, "ports whose protocol is not detected; also set on Services", sidecarList},
	{"require-identity-on-inbound-ports", inject.AnnotationRequireIdentity, "ports that only meshed clients may call", sidecarList},
	{"default-inbound-policy", inject.AnnotationDefaultInboundPolicy, "who may call the pods, such as all-authenticated", sidecarText},
	{"proxy-uid", sidecarPrefix + "proxy-uid", "the proxy's user ID", sidecarText},
	{"proxy-gid", sidecarPrefix + "proxy-gid", "the proxy's group ID", sidecarText},
	{"proxy-log-level", sidecarPrefix + "proxy-log-level", "the proxy's log filter", sidecarText},
	{"proxy-cpu", sidecarPrefix + "proxy-cpu-request", "", sidecarText},
	{"proxy-cpu-request", sidecarPrefix + "proxy-cpu-request", "the proxy's CPU request", sidecarText},
	{"proxy-cpu-limit", sidecarPrefix + "proxy-cpu-limit", "the proxy's CPU limit", sidecarText},
	{"proxy-memory", sidecarPrefix + "proxy-memory-request", "", sidecarText},
	{"proxy-memory-request", sidecarPrefix + "proxy-memory-request", "the proxy's memory request", sidecarText},
	{"proxy-memory-limit", sidecarPrefix + "proxy-memory-limit", "the proxy's memory limit", sidecarText},
	{"close-wait-timeout", sidecarPrefix + "close-wait-timeout",
		"the conntrack timeout for CLOSE_WAIT; needs a privileged init container", sidecarText},
	{"wait-before-exit-seconds", "config.alpha.linkerd.io/proxy-wait-before-exit-seconds",
		"how long a classic sidecar outlasts the stop of its pod", sidecarText},
	{"native-sidecar", sidecarPrefix + "proxy-enable-native-sidecar",
		"run the proxy as a native sidecar, or with =false as a classic one", sidecarSwitch},
	{"enable-external-profiles", sidecarPrefix + "enable-external-profiles",
		"have the proxy ask about names outside the cluster, which have no profiles here", sidecarSwitch},
	{"enable-debug-sidecar", sidecarPrefix + "enable-debug-sidecar", "add the debug container", sidecarSwitch},
}

func addSidecarFlags(flags *pflag.FlagSet) {
	for _, flag := range sidecarFlags {
		switch {
		case flag.kind == sidecarList:
			flags.StringSlice(flag.name, nil, flag.usage)
		case flag.kind == sidecarSwitch:
			flags.Bool(flag.name, false, flag.usage)
		case flag.name == "proxy-version":
			flags.StringP(flag.name, "v", "", flag.usage)
		default:
			flags.String(flag.name, "", flag.usage)
		}
		// Older spellings work, and are not advertised.
		flags.Lookup(flag.name).Hidden = flag.usage == ""
	}
	flags.String("registry", "", "the registry of the proxy and debug images (or $LINKERD_DOCKER_REGISTRY)")
	flags.Bool("ingress", false, "route by each request's headers, for an ingress controller")
}

// sidecarAnnotations returns the annotations for the flags that were given.
func sidecarAnnotations(flags *pflag.FlagSet, getenv func(string) string) (map[string]string, error) {
	annotations, origins := map[string]string{}, map[string]string{}
	isOn := func(name string) bool { return flags.Lookup(name).Value.String() == "true" }
	if isOn("ingress") {
		annotations[names.Inject] = "ingress"
	}
	if registry := cmp.Or(flags.Lookup("registry").Value.String(), getenv("LINKERD_DOCKER_REGISTRY")); registry != "" {
		for _, image := range []string{"proxy", "debug"} {
			if key := sidecarPrefix + image + "-image"; image == "proxy" || isOn("enable-debug-sidecar") {
				annotations[key], origins[key] = strings.TrimSuffix(registry, "/")+"/"+image, "registry"
			}
		}
	}
	for _, flag := range sidecarFlags {
		given := flags.Lookup(flag.name)
		if !given.Changed {
			continue
		}
		annotations[flag.annotation], origins[flag.annotation] = given.Value.String(), flag.name
		if list, ok := given.Value.(pflag.SliceValue); ok {
			annotations[flag.annotation] = strings.Join(list.GetSlice(), ",")
		}
	}
	if name, tag := splitTag(annotations[sidecarPrefix+"proxy-image"]); tag != "" && !flags.Changed("proxy-version") {
		annotations[sidecarPrefix+"proxy-image"] = name
		annotations[sidecarPrefix+"proxy-version"], origins[sidecarPrefix+"proxy-version"] = tag, "proxy-image"
	}
	var errs []error
	for _, problem := range inject.CheckMetadata(metav1.ObjectMeta{Annotations: annotations}, inject.OnPod, nil) {
		if !problem.Advisory {
			errs = append(errs, fmt.Errorf("--%s: %s", origins[problem.Key], problem.Message))
		}
	}
	return annotations, errors.Join(errs...)
}
