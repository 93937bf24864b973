package setup

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
)

// Flags returns the flags of `install setup` that give every choice in a record, ready for a shell. It goes through the
// stored choices themselves, so a value that is added to the chart cannot be forgotten. The record may be the copy that the
// namespace's owner can edit: choices that fail the schema are an error, and so never reach a command line.
func Flags(record *config.Setup) ([]string, error) {
	flags, err := choiceFlags(record, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	switch record.Scope {
	case config.ScopeNamespaces:
		scope, err := ScopeChoices(slices.Clone(record.DataPlaneNamespaces))
		if err != nil {
			return nil, err
		}
		flags = append(flags, "--data-plane-namespaces "+cmp.Or(commaList(scope["dataPlaneNamespaces"]), "''"))
	case config.ScopeLockdown, config.ScopeSelfService:
		flags = append(flags, "--data-plane-namespaces ''")
	case config.ScopeCluster:
	}
	// A self-service record is made with no choices, and has these as fields only.
	for flag, set := range map[string]bool{"--linkerd-cni-enabled": record.CNIEnabled, "--viz": record.Viz, "--tap": record.Tap} {
		if set {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return slices.Compact(flags), nil
}

// choiceFlags returns the flags for each wanted value that differs from its default, except the scope.
func choiceFlags(record *config.Setup, wanted func(key string) bool) ([]string, error) {
	schema := values.SchemaOf[values.Setup]()
	choices, err := render.StoredChoices(schema, record.Stored)
	if err != nil {
		return nil, err
	}
	defaults, err := render.Release{Chart: render.SetupChart}.Values()
	if err != nil {
		return nil, err
	}
	if defaults, err = schema.Check(defaults); err != nil {
		return nil, err
	}
	var flags []string
	if record.CAMode != config.CAGenerated && wanted("webhookCA") {
		flags = append(flags, "--webhook-ca "+string(record.CAMode))
	}
	switches := map[string]string{
		"failClosed": "--fail-closed", "createRBAC": "--no-rbac", "createNamespace": "--no-namespace",
		"cniEnabled": "--linkerd-cni-enabled", "viz": "--viz", "tap": "--tap", "highAvailability": "--ha",
	}
	for _, key := range slices.Sorted(maps.Keys(choices)) {
		reconciled := key == "scope" || key == "dataPlaneNamespaces" || key == "webhookCA"
		switch value := choices[key]; {
		case reconciled || !wanted(key) || !schema.Accepts(key) || reflect.DeepEqual(value, defaults[key]):
		case switches[key] != "":
			flags = append(flags, switches[key])
		case key == "excludeNamespaces":
			flags = append(flags, "--exclude-namespaces "+commaList(value))
		default:
			flags = append(flags, setFlags(key, value)...)
		}
	}
	slices.Sort(flags)
	return flags, nil
}

// setFlags writes a value as --set flags, one for each scalar in it.
func setFlags(path string, value any) (flags []string) {
	switch value := value.(type) {
	case values.Tree:
		for key, entry := range value {
			flags = append(flags, setFlags(path+"."+strings.ReplaceAll(key, ".", `\.`), entry)...)
		}
	case []any:
		for i, item := range value {
			flags = append(flags, setFlags(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	default:
		assignment := path + "=" + strings.NewReplacer(`\`, `\\`, ",", `\,`).Replace(fmt.Sprint(value))
		if _, isText := value.(string); isText || strings.Contains(path, "[") {
			assignment = "'" + strings.ReplaceAll(assignment, "'", `'\''`) + "'"
		}
		flags = append(flags, "--set "+assignment)
	}
	return flags
}

func commaList(value any) string {
	list, _ := value.([]any)
	names := make([]string, len(list))
	for i, name := range list {
		names[i] = fmt.Sprint(name)
	}
	return strings.Join(names, ",")
}
