package compat_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

const module = "example.com/linkerd/"

// jsonOutputs names the type behind each JSON output by its package's name, so that the package may move.
// The answers of `diagnostics profile` and `diagnostics policy` are left out, as the proxy's API defines their fields.
func jsonOutputs() map[string]string {
	return map[string]string{
		"check":                 "report.Report",
		"diagnostics endpoints": "discovery.Endpoint",
		"stat":                  "metricsapi.WorkloadStat",
		"routes":                "metricsapi.RouteStat",
		"edges":                 "metricsapi.EdgeStat",
		"certificatestats":      "metricsapi.CertificateStat",
		"metrics API":           "metricsapi.List",
		"install --explain":     "permissions.Permission",
		"authz":                 "authzreport.Row",
		"authz explain":         "authzreport.Answer",
	}
}

func TestGoTypes(t *testing.T) {
	t.Parallel()
	packages := compiledPackages(t)
	t.Run("API of pkg", func(t *testing.T) {
		var facts []string
		for _, pkg := range packages {
			if strings.HasPrefix(pkg.Path(), module+"pkg/") && !strings.Contains(pkg.Path(), "/internal") {
				for _, name := range pkg.Scope().Names() {
					facts = append(facts, apiFacts(pkg.Scope().Lookup(name))...)
				}
			}
		}
		hold(t, "api", facts)
	})
	t.Run("JSON fields", func(t *testing.T) {
		var facts []string
		for output, name := range jsonOutputs() {
			facts = append(facts, jsonFacts(output+": ", findType(t, packages, name))...)
		}
		hold(t, "json", facts)
	})
}

// compiledPackages reads the types of pkg and of the CLI's packages from the compiler's export data.
func compiledPackages(t *testing.T) (packages []*types.Package) {
	t.Helper()
	// These are the settings with which the harness builds the CLI, so nothing is compiled twice.
	list := harness.NoCluster(t).WithEnv("CGO_ENABLED=0").Run(t, "go", "list", "-C", harness.Root(t),
		"-trimpath", "-buildvcs=false", "-tags", "grpcnotrace", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}",
		"./pkg/...", harness.CLIPackage).OK()
	exports := map[string]string{}
	for line := range strings.Lines(list) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path := range exports {
		if strings.HasPrefix(path, module) {
			packages = append(packages, must(compiled.Import(path))(t))
		}
	}
	return packages
}

func findType(t *testing.T, packages []*types.Package, qualified string) types.Type {
	t.Helper()
	pkgName, name, _ := strings.Cut(qualified, ".")
	for _, pkg := range packages {
		if object := pkg.Scope().Lookup(name); object != nil && pkg.Name() == pkgName {
			return object.Type()
		}
	}
	t.Fatalf("the CLI has no type %s; if it was renamed, rename it in jsonOutputs too", qualified)
	return nil
}

func apiFacts(object types.Object) []string {
	if !object.Exported() {
		return nil
	}
	name := qualifier(object.Pkg()) + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, typeText(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return typeFacts(name, object.Type())
	case *types.Var:
		return []string{name + " var " + typeText(object.Type())}
	}
	return []string{name + " " + typeText(object.Type())}
}

// typeFacts gives each field and method a fact of its own, so that adding one changes no other fact.
// An interface is one fact, because a new method breaks the types that implement it.
func typeFacts(name string, named types.Type) (facts []string) {
	if fields, isStruct := named.Underlying().(*types.Struct); isStruct {
		facts = append(facts, name+" type struct")
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				facts = append(facts, fmt.Sprintf("%s.%s field %s", name, field.Name(), typeText(field.Type())))
				if key, _ := jsonTag(fields, i); key != "" {
					facts = append(facts, fmt.Sprintf("%s.%s json %q", name, field.Name(), key))
				}
			}
		}
	} else {
		facts = append(facts, name+" type "+typeText(named.Underlying()))
	}
	for receiver, typ := range map[string]types.Type{"value": named, "pointer": types.NewPointer(named)} {
		for method := range types.NewMethodSet(typ).Methods() {
			if method.Obj().Exported() {
				facts = append(facts, fmt.Sprintf("%s.%s method of a %s %s", name, method.Obj().Name(), receiver, typeText(method.Type())))
			}
		}
	}
	return facts
}

// typeText leaves out the names of a function's parameters, on which no caller depends.
func typeText(typ types.Type) string {
	if signature, ok := typ.(*types.Signature); ok && signature.TypeParams() == nil {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(typ, qualifier)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for variable := range tuple.Variables() {
		variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
	}
	return types.NewTuple(variables...)
}

func qualifier(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module+"pkg/") }

func jsonTag(fields *types.Struct, i int) (key, options string) {
	key, options, _ = strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
	return key, options
}

// jsonFacts describes what encoding/json makes of a type. It does not look inside the types of other modules.
func jsonFacts(path string, typ types.Type) (facts []string) {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		if !strings.HasPrefix(typ.Obj().Pkg().Path(), module) {
			return []string{path + " " + typeText(typ)}
		}
		scope := typ.Obj().Pkg().Scope()
		for _, name := range scope.Names() {
			if constant, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(constant.Type(), typ) {
				facts = append(facts, path+" = "+constant.Val().ExactString())
			}
		}
		return append(facts, jsonFacts(path, typ.Underlying())...)
	case *types.Struct:
		return jsonFieldFacts(path, typ)
	case *types.Pointer:
		return jsonFacts(path, typ.Elem())
	case *types.Slice:
		return jsonFacts(path+"[]", typ.Elem())
	case *types.Map:
		return jsonFacts(path+".*", typ.Elem())
	case *types.Basic:
		if typ.Info()&types.IsInteger != 0 {
			return []string{path + " integer"}
		}
		return []string{path + " " + typ.Name()}
	}
	return []string{path + " any"}
}

func jsonFieldFacts(path string, fields *types.Struct) (facts []string) {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		key, options := jsonTag(fields, i)
		switch {
		case key == "" && field.Embedded():
			facts = append(facts, jsonFacts(path, field.Type())...)
			continue
		case key == "-" || !field.Exported():
			continue
		case key == "":
			key = field.Name()
		}
		facts = append(facts, jsonFacts(path+"."+key, field.Type())...)
		if !strings.Contains(options, "omit") {
			facts = append(facts, path+"."+key+" is always present")
		}
	}
	return facts
}
