package install

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
)

// SetupFlags returns the flags of `install setup` that give every choice in a record, ready for a shell. It goes through the
// stored choices themselves, so a value that is added to the chart cannot be forgotten. The record may be the copy that the
// namespace's owner can edit: choices that fail the schema are an error, and so never reach a command line.
func SetupFlags(record *config.Setup) ([]string, error) {
	choices, err := storedChoices(values.SchemaOf[values.Setup](), record.Stored)
	if err != nil {
		return nil, err
	}
	defaults, err := release{chart: setupChart}.resolved()
	if err != nil {
		return nil, err
	}
	if defaults, err = values.SchemaOf[values.Setup]().Check(defaults); err != nil {
		return nil, err
	}
	scope, err := values.SchemaOf[values.Setup]().Check(values.Tree{"dataPlaneNamespaces": anys(record.DataPlaneNamespaces)})
	if err != nil {
		return nil, err
	}
	var flags []string
	switch record.Scope {
	case config.ScopeNamespaces:
		flags = append(flags, "--data-plane-namespaces "+commaList(scope["dataPlaneNamespaces"]))
	case config.ScopeLockdown, config.ScopeSelfService:
		flags = append(flags, "--data-plane-namespaces ''")
	case config.ScopeCluster:
	}
	if record.CAMode != config.CAGenerated {
		flags = append(flags, "--webhook-ca "+string(record.CAMode))
	}
	switches := map[string]string{
		"failClosed": "--fail-closed", "createRBAC": "--no-rbac", "createNamespace": "--no-namespace",
		"cniEnabled": "--linkerd-cni-enabled", "viz": "--viz",
	}
	for _, key := range slices.Sorted(maps.Keys(choices)) {
		settled := key == "scope" || key == "dataPlaneNamespaces" || key == "webhookCA"
		switch value := choices[key]; {
		case settled || !values.SchemaOf[values.Setup]().Accepts(key) || reflect.DeepEqual(value, defaults[key]):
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

// setFlags spells a value as --set flags, one for each scalar in it.
func setFlags(path string, value any) (flags []string) {
	switch value := value.(type) {
	case values.Tree:
		for key, entry := range value {
			flags = append(flags, setFlags(path+"."+key, entry)...)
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

func anys(names []string) []any {
	list := make([]any, len(names))
	for i, name := range names {
		list[i] = name
	}
	return list
}

func commaList(value any) string {
	list, _ := value.([]any)
	names := make([]string, len(list))
	for i, name := range list {
		names[i] = fmt.Sprint(name)
	}
	return strings.Join(names, ",")
}
