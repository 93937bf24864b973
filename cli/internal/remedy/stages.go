package remedy

import (
	"cmp"
	"strings"

	"example.com/linkerd/internal/names"
)

// A Flag is one choice for a stage, as the CLI and as Helm spell it. Words in capitals are for the user to fill in.
type Flag struct {
	// CLI and Helm are quoted for the shell. Helm is empty if it takes the same flag.
	CLI, Helm string
}

// Set returns the flag that sets values, which is the same for the CLI and for Helm.
func Set(values string) Flag { return Flag{CLI: "--set " + quote(values)} }

// DataPlaneNamespaces returns the flag that replaces the scope.
func DataPlaneNamespaces(namespaces ...string) Flag {
	list := strings.Join(namespaces, ",")
	return Flag{"--data-plane-namespaces " + quote(list), Set("scope=namespaces,dataPlaneNamespaces={" + list + "}").CLI}
}

// ExcludeNamespaces returns the flag that replaces the exclusions.
func ExcludeNamespaces(namespaces ...string) Flag {
	if len(namespaces) == 0 {
		return Flag{"--unset excludeNamespaces", "--set-json 'excludeNamespaces=[]'"}
	}
	list := strings.Join(namespaces, ",")
	return Flag{"--exclude-namespaces " + quote(list), Set("excludeNamespaces={" + list + "}").CLI}
}

// EnableCNI returns the flag that makes pods rely on the CNI stage.
func EnableCNI() Flag { return Flag{"--linkerd-cni-enabled", "--set cniEnabled=true"} }

// RotateCA returns the flag that publishes a new webhook CA. Helm makes no keys, so here and below its user brings them.
func RotateCA() Flag {
	return Flag{"--rotate-ca", "--set-file pki.caBundle=NEW_AND_OLD_CAS,pki.handOff.crt=NEW_CA_CERT,pki.handOff.key=NEW_CA_KEY"}
}

// SwitchCA returns the flag that moves the control plane to the newest webhook CA. The CLI reads the hand-off, and needs none.
func SwitchCA() Flag {
	return Flag{Helm: "--set-file pki.webhookCA.crt=NEW_CA_CERT,pki.webhookCA.key=NEW_CA_KEY"}
}

// RetireCA returns the flag that stops trusting the old webhook CA.
func RetireCA() Flag { return Flag{"--retire-ca", "--set-file pki.caBundle=NEW_CA_CERT"} }

// RotateAnchor returns the flag that publishes a new generated trust anchor.
func RotateAnchor() Flag {
	return Flag{"--rotate-anchor",
		"--set-file pki.trustAnchors=OLD_AND_NEW_ROOTS,pki.issuer.crt=PRESENT_ISSUER_CERT,pki.issuer.key=PRESENT_ISSUER_KEY"}
}

// SwitchAnchor returns the flag that starts signing below the new generated trust anchor.
func SwitchAnchor() Flag { return Flag{"--switch-anchor", OwnIssuer().Helm} }

// RetireAnchor returns the flag that stops trusting the old trust anchor.
func RetireAnchor() Flag { return Flag{"--retire-anchor", OwnRoot().Helm} }

// OwnRoot returns the flag that replaces the trust anchors by a root of the user's.
func OwnRoot() Flag {
	return Flag{"--identity-trust-anchors-file NEW_ROOT", "--set-file pki.trustAnchors=NEW_ROOT"}
}

// ExternalRoot is OwnRoot for a mesh whose issuer another tool keeps.
func ExternalRoot() Flag { return Flag{OwnRoot().CLI, "--set-file identity.trustAnchorsPEM=NEW_ROOT"} }

// OwnAnchors returns the flag that publishes the user's next root beside the present one.
func OwnAnchors(externalIssuer bool) Flag {
	value := "pki.trustAnchors"
	if externalIssuer {
		value = "identity.trustAnchorsPEM"
	}
	return Flag{"--identity-trust-anchors-file OLD_AND_NEW_ROOTS", "--set-file " + value + "=OLD_AND_NEW_ROOTS"}
}

// OwnIssuer returns the flags that bring an issuer of the user's.
func OwnIssuer() Flag {
	return Flag{"--identity-issuer-certificate-file NEW_ISSUER_CERT --identity-issuer-key-file NEW_ISSUER_KEY",
		"--set-file pki.issuer.crt=NEW_ISSUER_CERT,pki.issuer.key=NEW_ISSUER_KEY"}
}

// WithFlags adds flags to a command of this CLI.
func (c Command) WithFlags(flags ...Flag) Command {
	for _, flag := range flags {
		if flag.CLI != "" {
			c = c.withQuoted(flag.CLI)
		}
	}
	return c
}

// ForPlane adds the control plane's namespace to a command of this CLI, unless it is the default.
func (c Command) ForPlane(namespace string) Command {
	if namespace == names.DefaultNamespace {
		return c
	}
	return c.With("-l", namespace)
}

// Install returns the command that installs a stage.
func Install(stage names.Stage, namespace string, flags ...Flag) Command {
	namespaceFlag := "-l"
	if stage == names.StageCNI {
		namespaceFlag = "--cni-namespace"
	}
	return Linkerd("install", string(stage), namespaceFlag, namespace).WithFlags(flags...).Apply()
}

// Upgrade returns the command that renders the setup or control-plane stage again.
func Upgrade(stage names.Stage, namespace string, flags ...Flag) Command {
	return Linkerd("upgrade", string(stage), "-l", namespace).WithFlags(flags...).Apply()
}

// CNI returns the command that installs or upgrades the CNI stage. It names the namespace only if that is not the default.
func CNI(verb, namespace string, flags ...Flag) Command {
	if namespace == names.DefaultCNINamespace {
		return Linkerd(verb, "cni").WithFlags(flags...).Apply()
	}
	return Linkerd(verb, "cni", "--cni-namespace", namespace).WithFlags(flags...).Apply()
}

// HelmUpgrade is Upgrade for a stage that Helm manages. With --reuse-values, a newer chart would keep the older one's defaults.
func HelmUpgrade(stage names.Stage, release, namespace string, flags ...Flag) Command {
	return Command{{"helm", "--kube-context", nil}}.
		With("upgrade", release, "charts/"+string(stage), "-n", namespace, "--reset-then-reuse-values").withHelmFlags(flags)
}

// HelmTemplate is Upgrade for a stage that was rendered from its chart and applied by another tool, so that there is no release.
func HelmTemplate(stage names.Stage, namespace string, flags ...Flag) Command {
	return Command{{program: "helm"}}.With("template", "charts/"+string(stage), "-n", namespace, "-f", "VALUES_FILE").
		withHelmFlags(flags).Apply()
}

// ForceConflicts returns the flag that lets Helm 4 take back a field that a controller or a person has written. Helm 3 does not know it.
func ForceConflicts() Flag { return Flag{Helm: "--force-conflicts"} }

func (c Command) withHelmFlags(flags []Flag) Command {
	for _, flag := range flags {
		c = c.withQuoted(cmp.Or(flag.Helm, flag.CLI))
	}
	return c
}

// Replaces reports whether other gives a value for the same option.
func (f Flag) Replaces(other Flag) bool {
	option, _, _ := strings.Cut(f.CLI, " ")
	return strings.HasPrefix(other.CLI, option+" ")
}
