package inject

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/internal/suggest"
)

const (
	// maxEnvValue is half of what Linux passes to a program in one variable.
	maxEnvValue = 64 << 10
	maxEnvList  = 256
)

// errEnvList does not quote the list, as errFormat would: a value in it may be a token.
var errEnvList = errors.New("the value is not valid")

var envList = format[[]corev1.EnvVar]{`a JSON list such as [{"name":"A","value":"b"}]`, func(text string) ([]corev1.EnvVar, error) {
	if err := precheckEnvList(text); err != nil {
		return nil, err
	}
	var list []corev1.EnvVar
	unknown, err := kjson.UnmarshalStrict([]byte(text), &list)
	switch {
	case err != nil:
		return nil, errEnvList
	case len(unknown) > 0:
		return nil, unknown[0]
	}
	return list, nil
}}

// precheckEnvList refuses what would be costly to decode in full: a long list, or a quantity with a long exponent.
func precheckEnvList(text string) error {
	var list []struct {
		ValueFrom struct {
			ResourceFieldRef struct {
				Divisor divisor `json:"divisor"`
			} `json:"resourceFieldRef"`
		} `json:"valueFrom"`
	}
	if kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), &list) != nil {
		return errEnvList
	}
	if len(list) > maxEnvList {
		return fmt.Errorf("the list has more than %d variables", maxEnvList)
	}
	return nil
}

// A divisor only checks its JSON, at every occurrence of the key.
type divisor struct{}

func (*divisor) UnmarshalJSON(raw []byte) error {
	return validIf(amount(raw) != nil || string(raw) == "null")
}

func indexEnv(list []corev1.EnvVar, name string) int {
	return slices.IndexFunc(list, func(variable corev1.EnvVar) bool { return variable.Name == name })
}

// mergeEnv puts variable in the place of the one of that name, or else last.
func mergeEnv(list []corev1.EnvVar, variable corev1.EnvVar) []corev1.EnvVar {
	if i := indexEnv(list, variable.Name); i >= 0 {
		list[i] = variable
		return list
	}
	return append(list, variable)
}

func (s *settings) setEnv(variable corev1.EnvVar) { s.env = mergeEnv(s.env, variable) }

func (s *settings) unsetEnv(name string) {
	if i := indexEnv(s.env, name); i >= 0 {
		s.env = slices.Delete(s.env, i, i+1)
	}
}

// envKey returns the annotation for a variable named without proxyPrefix.
func envKey(name string) string {
	return envPrefix + strings.ToLower(strings.ReplaceAll(name, "_", "-"))
}

func (s *settings) applyEnvAnnotation(key, name, value string) error {
	if name == "" {
		return errors.New("names no variable; use a key such as " + envKey("OUTBOUND_CONNECT_KEEPALIVE"))
	}
	name = strings.ToUpper(strings.ReplaceAll(strings.ReplaceAll(name, "-", "_"), ".", "_"))
	if err := s.admitEnv(corev1.EnvVar{Name: proxyPrefix + name, Value: value}, nil); err != nil {
		return err
	}
	if variables[name] == nil {
		s.advise(key, fmt.Sprintf("passed on, but the proxy does not read %s%s%s", proxyPrefix, name, variableHint(name, envKey)))
	}
	return nil
}

// applyAdditionalEnv takes the list's good variables even if it has bad ones.
func (s *settings) applyAdditionalEnv(text string) error {
	list, err := envList.read(text)
	for _, variable := range list {
		name, ours := strings.CutPrefix(variable.Name, proxyPrefix)
		if err := s.admitEnv(variable, list); err != nil {
			s.report(keyAdditionalEnv, err)
		} else if ours && variables[name] == nil {
			hint := variableHint(name, func(near string) string { return proxyPrefix + near })
			s.advise(keyAdditionalEnv, "passed on, but the proxy does not read "+variable.Name+hint)
		}
	}
	return err
}

// variableHint ends a message with the variable that was probably meant, written as spell has it.
func variableHint(name string, spell func(string) string) string {
	if near := suggest.Near(name, slices.Sorted(maps.Keys(variables))); near != "" {
		return "; the nearest is " + spell(near)
	}
	return ""
}

// admitEnv sets a variable from an annotation, unless it is guarded or would stop the proxy.
func (s *settings) admitEnv(variable corev1.EnvVar, siblings []corev1.EnvVar) error {
	if risk := riskOf(variable.Name); risk != "" && !slices.Contains(s.config.Proxy.AllowedEnv, variable.Name) {
		return fmt.Errorf("%s is refused, as %s; the install's proxy.allowedEnv can allow it", quote(variable.Name), risk)
	}
	if err := checkEnv(variable, siblings, s.env); err != nil {
		return err
	}
	s.setEnv(variable)
	return nil
}

func riskOf(name string) string {
	for _, guard := range guards {
		for _, pattern := range guard.patterns {
			if matched, _ := path.Match(pattern, name); matched {
				return guard.risk
			}
		}
	}
	return ""
}

var envReference = regexp.MustCompile(`\$\(([^()]+)\)`)

// checkEnv reports a variable that the API server or the proxy would refuse. Its value may refer to those in scopes.
func checkEnv(variable corev1.EnvVar, scopes ...[]corev1.EnvVar) error {
	switch {
	case len(variable.Name) > validation.DNS1123SubdomainMaxLength || len(validation.IsEnvVarName(variable.Name)) > 0:
		return fmt.Errorf("%s is not a variable name; use letters, digits and _", quote(variable.Name))
	case len(variable.Value) > maxEnvValue || strings.ContainsRune(variable.Value, 0):
		return fmt.Errorf("%s: the value must be at most %d KiB, with no NUL", variable.Name, maxEnvValue>>10)
	case variable.ValueFrom != nil && (variable.Value != "" || !isValidSource(variable.ValueFrom)):
		return fmt.Errorf("%s: valueFrom needs exactly one valid fieldRef, resourceFieldRef, configMapKeyRef or secretKeyRef, and no value", variable.Name)
	}
	name, ours := strings.CutPrefix(variable.Name, proxyPrefix)
	check := variables[name]
	if !ours || check == nil || variable.ValueFrom != nil {
		return nil
	}
	known := true
	value := envReference.ReplaceAllStringFunc(variable.Value, func(reference string) string {
		target := reference[2 : len(reference)-1]
		known = known && !strings.HasPrefix(target, "_pod_")
		for _, scope := range scopes {
			if i := indexEnv(scope, target); i >= 0 && target != variable.Name {
				known = known && scope[i].ValueFrom == nil
				return scope[i].Value[:min(len(scope[i].Value), validation.DNS1123SubdomainMaxLength)]
			}
		}
		return reference
	})
	// What only the kubelet can fill in has to be taken on trust.
	if err := check(value); err != nil && known {
		return fmt.Errorf("%s: %w", variable.Name, err)
	}
	return nil
}

var (
	fieldPath = regexp.MustCompile(`^(?:metadata\.(?:name|namespace|uid|(?:labels|annotations)\['(.+)'\])` +
		`|spec\.(?:nodeName|serviceAccountName)|status\.(?:hostIPs?|podIPs?))$`)
	resourcePath = regexp.MustCompile(`^(limits|requests)\.(cpu|memory|ephemeral-storage)$`)
)

func isValidSource(source *corev1.EnvVarSource) bool {
	isKey := func(object, key string) bool {
		return len(validation.IsDNS1123Subdomain(object)) == 0 && len(validation.IsConfigMapKey(key)) == 0
	}
	switch *source {
	case corev1.EnvVarSource{}:
	case corev1.EnvVarSource{FieldRef: source.FieldRef}:
		match := fieldPath.FindStringSubmatch(source.FieldRef.FieldPath)
		return match != nil && (match[1] == "" || len(validation.IsQualifiedName(match[1])) == 0) &&
			(source.FieldRef.APIVersion == "" || source.FieldRef.APIVersion == "v1")
	case corev1.EnvVarSource{ResourceFieldRef: source.ResourceFieldRef}:
		field := source.ResourceFieldRef
		divisors := []string{"0", "1", "1k", "1M", "1G", "1Ki", "1Mi", "1Gi"}
		if strings.HasSuffix(field.Resource, ".cpu") {
			divisors = []string{"0", "1", "1m"}
		}
		return resourcePath.MatchString(field.Resource) && slices.Contains(divisors, field.Divisor.String())
	case corev1.EnvVarSource{ConfigMapKeyRef: source.ConfigMapKeyRef}:
		return isKey(source.ConfigMapKeyRef.Name, source.ConfigMapKeyRef.Key)
	case corev1.EnvVarSource{SecretKeyRef: source.SecretKeyRef}:
		return isKey(source.SecretKeyRef.Name, source.SecretKeyRef.Key)
	}
	return false
}

// dropBadBackoff removes one side's backoff variables unless the proxy takes them together.
func (s *settings) dropBadBackoff(side string) error {
	base := proxyPrefix + side + "_CONNECT_EXP_BACKOFF_"
	isBackoff := func(variable corev1.EnvVar) bool { return strings.HasPrefix(variable.Name, base) }
	if !slices.ContainsFunc(s.env, isBackoff) {
		return nil
	}
	if least, most := indexEnv(s.env, base+"MIN"), indexEnv(s.env, base+"MAX"); least >= 0 && most >= 0 {
		shortest, shortestErr := parseDuration(strings.TrimSpace(s.env[least].Value))
		longest, longestErr := parseDuration(strings.TrimSpace(s.env[most].Value))
		if inOrder := longest > 0 && shortest <= longest; inOrder || errors.Join(shortestErr, longestErr) != nil {
			return nil //nolint:nilerr // a value that passed checkEnv and is no duration is one that the kubelet fills in
		}
	}
	s.env = slices.DeleteFunc(s.env, isBackoff)
	return fmt.Errorf("%sMIN and _MAX must both be set, with _MAX above zero and no less than _MIN", base)
}

// orderEnv moves each variable ahead of the first that refers to it, as the kubelet expands only earlier ones.
func orderEnv(list []corev1.EnvVar) []corev1.EnvVar {
	waiting := make(map[string]corev1.EnvVar, len(list))
	for _, variable := range list {
		waiting[variable.Name] = variable
	}
	ordered := make([]corev1.EnvVar, 0, len(list))
	var place func(name string)
	place = func(name string) {
		variable, ok := waiting[name]
		if !ok {
			return
		}
		delete(waiting, name)
		for _, match := range envReference.FindAllStringSubmatch(variable.Value, -1) {
			place(match[1])
		}
		ordered = append(ordered, variable)
	}
	for _, variable := range list {
		place(variable.Name)
	}
	return ordered
}
