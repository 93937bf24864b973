package podmutation

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// mergeKeys are the fields that identify an item, by the name of its list. The first is required.
var mergeKeys = map[string][]string{
	"containers": {"name"}, "initContainers": {"name"}, "ephemeralContainers": {"name"}, "volumes": {"name"}, "env": {"name"},
	"imagePullSecrets": {"name"}, "schedulingGates": {"name"}, "resourceClaims": {"name"}, "claims": {"name"},
	"options": {"name"}, "sysctls": {"name"},
	"ports":                     {"containerPort", "protocol"},
	"volumeMounts":              {"mountPath"},
	"volumeDevices":             {"devicePath"},
	"items":                     {"path"},
	"hostAliases":               {"ip"},
	"ownerReferences":           {"uid"},
	"readinessGates":            {"conditionType"},
	"resizePolicy":              {"resourceName"},
	"topologySpreadConstraints": {"topologyKey", "whenUnsatisfiable"},
}

func identify(item object, keys []string) string {
	var id strings.Builder
	for _, key := range keys {
		value := item[key]
		if key == "protocol" && isZero(value) {
			value = "TCP"
		}
		fmt.Fprintf(&id, "%v\x00", value)
	}
	return id.String()
}

// isAlternative reports whether a field is one of those of which an object of that name may have only one.
func isAlternative(parent, name string) bool {
	switch parent {
	case "volumes":
		return name != "name"
	case "env":
		return name == "value" || name == "valueFrom"
	case "valueFrom":
		return true
	case "volumeMounts":
		return name == "subPath" || name == "subPathExpr"
	case "livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop":
		return slices.Contains([]string{"exec", "httpGet", "tcpSocket", "grpc", "sleep"}, name)
	}
	return false
}

func isQuantity(parent, name string) bool {
	return parent == "limits" || parent == "requests" || parent == "overhead" ||
		parent == "emptyDir" && name == "sizeLimit" || parent == "resourceFieldRef" && name == "divisor"
}

// isIndivisible reports an object whose fields make sense only together.
func isIndivisible(name string) bool { return name == "seccompProfile" || name == "appArmorProfile" }

// isSequence reports a list whose items make sense only in order, and may repeat.
func isSequence(name string) bool { return name == "args" || name == "command" }

// isSidecars reports a container or a volume that injection added.
func isSidecars(item any) bool { return strings.HasPrefix(nameOf(item), "linkerd-") }

// same reports whether a pod's value is a template's, even after the API server has dropped zero values and filled in defaults.
func same(have, want any) bool {
	switch wanted := want.(type) {
	case object:
		had, ok := have.(object)
		for name := range had {
			if _, shared := wanted[name]; !shared && !slices.Contains([]string{"apiVersion", "divisor", "expirationSeconds"}, name) {
				return false
			}
		}
		for name := range wanted {
			ok = ok && same(had[name], wanted[name])
		}
		return ok
	case []any:
		had, _ := have.([]any)
		return slices.EqualFunc(had, wanted, same)
	}
	return reflect.DeepEqual(have, want) || have == nil && isZero(want)
}
