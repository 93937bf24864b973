package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/rotation"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/cni"
	"example.com/linkerd/cli/internal/stage/controlplane"
	"example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/textfile"
)

// stageFlags are the flags of install and upgrade, for any stages.
type stageFlags struct {
	stages
	upgrade bool

	values                                   valueFlags
	output                                   outputFormat
	skipChecks, ignoreCluster, force         bool
	sharedOnly, explain, diff, reset         bool
	unset, fromManifests                     []string
	fromSetup                                string
	caCert, caKey                            string
	dataPlanes                               []string
	controlPlanes                            string
	rotateCA, retireCA                       bool
	anchorsFile, issuerCert, issuerKey       string
	rotateAnchor, switchAnchor, retireAnchor bool
}

func (f *stageFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	var schemas []values.Schema
	f.output.register(flags)
	flags.BoolVar(&f.skipChecks, "skip-checks", false, "do not run the pre-checks")
	flags.BoolVar(&f.force, "force", false, "go ahead despite version skew, lost choices, or proxies that would be cut off")
	flags.StringVar(&f.caCert, "ca-cert-file", "", "your own webhook CA's certificate, as PEM")
	flags.StringVar(&f.caKey, "ca-key-file", "", "your own webhook CA's key, as PEM")
	cmd.MarkFlagsRequiredTogether("ca-cert-file", "ca-key-file")
	if f.upgrade {
		f.registerUpgrade(flags)
	} else {
		flags.BoolVar(&f.ignoreCluster, "ignore-cluster", false, "render as for an empty cluster, with new keys, without contacting one")
	}
	if f.setup {
		schemas = append(schemas, values.SchemaOf[values.Setup]())
		flags.StringSliceVar(&f.dataPlanes, "data-plane-namespaces", nil,
			`the only namespaces to mesh; "" is lockdown, and "*" the whole cluster`)
		flags.BoolVar(&f.sharedOnly, "crds", false, "print only the CRDs and the roles that come with them")
		flags.BoolVar(&f.explain, "explain", false, "print a table of the permissions granted, instead of the manifests")
	}
	if f.setup && !f.controlPlane {
		flags.StringVar(&f.controlPlanes, "control-plane-namespaces", "",
			`control planes to set up, as in x or x=a+b,y=c; "" lets any namespace's owner install one`)
	}
	if f.setup && f.upgrade {
		flags.BoolVar(&f.rotateCA, "rotate-ca", false, "publish a new webhook CA beside the old one")
		flags.BoolVar(&f.retireCA, "retire-ca", false, "drop the old webhook CA, once no replica serves it")
		cmd.MarkFlagsMutuallyExclusive("rotate-ca", "retire-ca")
	}
	if f.controlPlane {
		schemas = append(schemas, values.SchemaOf[values.ControlPlane]())
		f.registerControlPlane(cmd)
	}
	f.values.register(flags, valueFlagTable(), schemas...)
}

func (f *stageFlags) registerUpgrade(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.fromManifests, "from-manifests", nil, "read the install from saved YAML, not from the cluster (repeatable)")
	flags.BoolVar(&f.reset, "reset-values", false, "drop the stored choices, but for those that the running mesh depends on")
	flags.StringSliceVar(&f.unset, "unset", nil, "drop one stored choice, as in proxy.logLevel (repeatable)")
	flags.BoolVar(&f.diff, "diff", false, "show what would change, with Secrets masked, instead of the manifests")
}

func (f *stageFlags) registerControlPlane(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.anchorsFile, "identity-trust-anchors-file", "", "your own roots for the mesh, as PEM")
	flags.StringVar(&f.issuerCert, "identity-issuer-certificate-file", "", "your own issuer's certificate, as PEM")
	flags.StringVar(&f.issuerKey, "identity-issuer-key-file", "", "your own issuer's key, as PEM")
	cmd.MarkFlagsRequiredTogether("identity-issuer-certificate-file", "identity-issuer-key-file")
	// Upstream's scripts pass this, and there is no heartbeat to disable.
	flags.Bool("disable-heartbeat", true, "")
	flags.Lookup("disable-heartbeat").Hidden = true
	if !f.setup {
		flags.StringVar(&f.fromSetup, "from-setup", "", "read the setup stage from its saved YAML, not from the cluster")
	}
	if f.upgrade {
		flags.BoolVar(&f.rotateAnchor, "rotate-anchor", false, "publish a new trust anchor beside the old one")
		flags.BoolVar(&f.switchAnchor, "switch-anchor", false, "sign with the new anchor's issuer, once every proxy trusts it")
		flags.BoolVar(&f.retireAnchor, "retire-anchor", false, "drop the old trust anchor, once no proxy holds a certificate from it")
		cmd.MarkFlagsMutuallyExclusive("rotate-anchor", "switch-anchor", "retire-anchor")
	}
}

// read returns the stages to render, each with the options that the flags give it.
func (f *stageFlags) read(cmd *cobra.Command, e *env) ([]stage.Stage, error) {
	given, err := f.values.read(e)
	if err != nil {
		return nil, err
	}
	schemas := []values.Schema{values.SchemaOf[values.Setup](), values.SchemaOf[values.ControlPlane]()}
	if f.cni {
		schemas = []values.Schema{values.SchemaOf[values.CNI]()}
	}
	choices, err := values.Split(given, schemas...)
	switch {
	case err != nil:
		return nil, fmt.Errorf("invalid values:\n%w", err)
	case f.cni:
		return []stage.Stage{cni.Stage{Choices: choices[0]}}, nil
	case !f.setup:
		noteUnused(e, choices[0], schemas[1], "setup")
	case !f.controlPlane:
		noteUnused(e, choices[1], schemas[0], "control-plane")
	}
	admin := setup.Stage{Choices: choices[0], SharedOnly: f.sharedOnly, RotateCA: f.rotateCA, RetireCA: f.retireCA}
	if admin.Planes, err = f.planes(cmd, e); err != nil {
		return nil, err
	}
	owner, err := f.controlPlaneStage(e)
	owner.Choices = choices[1]
	switch {
	case !f.setup:
		return []stage.Stage{owner}, err
	case !f.controlPlane || f.sharedOnly:
		return []stage.Stage{admin}, err
	}
	return []stage.Stage{admin, owner}, err
}

// planes returns the control planes that the setup stage is for.
func (f *stageFlags) planes(cmd *cobra.Command, e *env) ([]setup.Plane, error) {
	planes := []setup.Plane{{Namespace: e.namespace}}
	scopeGiven := cmd.Flags().Changed("data-plane-namespaces")
	if cmd.Flags().Changed("control-plane-namespaces") {
		var err error
		if planes, err = setup.ParsePlanes(f.controlPlanes); err != nil {
			return nil, fmt.Errorf("--control-plane-namespaces: %w", err)
		}
		lGiven := cmd.Flags().Changed("linkerd-namespace") || cmd.Flags().Changed("control-plane-namespace")
		if lGiven && (len(planes) > 1 || planes[0].Namespace != e.namespace) {
			return nil, errors.New("-l and --control-plane-namespaces name different control planes; drop one")
		}
		if strings.TrimSpace(f.controlPlanes) == "" && (len(f.dataPlanes) > 0 || !scopeGiven && !f.upgrade) {
			return nil, errors.New(`--control-plane-namespaces "" is total lockdown, and goes with --data-plane-namespaces ""`)
		}
	}
	for i := range planes {
		if scopeGiven && planes[i].Scope == nil {
			var err error
			if planes[i].Scope, err = setup.ScopeChoices(f.dataPlanes); err != nil {
				return nil, fmt.Errorf("--data-plane-namespaces: %w", err)
			}
		}
	}
	return planes, nil
}

// controlPlaneStage reads the files that the control-plane stage's flags name.
func (f *stageFlags) controlPlaneStage(e *env) (options controlplane.Stage, err error) {
	switch {
	case f.rotateAnchor:
		options.AnchorStep = rotation.RotateAnchor
	case f.switchAnchor:
		options.AnchorStep = rotation.SwitchAnchor
	case f.retireAnchor:
		options.AnchorStep = rotation.RetireAnchor
	}
	if f.fromSetup != "" {
		if options.Setup, err = readManifests(e, "--from-setup", f.fromSetup); err != nil {
			return options, err
		}
	}
	if f.anchorsFile != "" {
		text, err := readPEM(e, f.anchorsFile)
		if err != nil {
			return options, fmt.Errorf("--identity-trust-anchors-file: %w", err)
		}
		options.TrustAnchors, err = pki.ParseCerts(text)
		for _, anchor := range options.TrustAnchors {
			err = errors.Join(err, pki.CheckCA(anchor))
		}
		if err != nil {
			return options, fmt.Errorf("--identity-trust-anchors-file %s: %w", f.anchorsFile, err)
		}
	}
	options.Issuer, err = readAuthority(e, f.issuerCert, f.issuerKey)
	return options, err
}

// readAuthority returns the CA in two files, or nil if none are named.
func readAuthority(e *env, certPath, keyPath string) (*pki.Authority, error) {
	if certPath == "" && keyPath == "" {
		return nil, nil //nolint:nilnil // the flags are optional
	}
	cert, certErr := readPEM(e, certPath)
	key, keyErr := readPEM(e, keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	authority, err := pki.ParseAuthority(cert, key)
	if err == nil {
		err = pki.CheckDates(authority.Cert, e.clock.Now())
	}
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w; give a valid CA certificate and its own key", certPath, keyPath, err)
	}
	return authority, nil
}

func readPEM(e *env, path string) ([]byte, error) {
	text, err := textfile.Read(path, e.In)
	if _, binary := errors.AsType[textfile.EncodingError](err); binary {
		return nil, fmt.Errorf("%s is not PEM; convert DER, PKCS #7 or PKCS #12 with openssl", path)
	} else if err != nil {
		return nil, err
	}
	if text, err = pki.Tidy(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// readManifests reads saved install YAML.
func readManifests(e *env, flag string, paths ...string) (stored.Manifests, error) {
	var all stored.Manifests
	for _, path := range paths {
		text, err := textfile.Read(path, e.In)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		if err := yamledit.Check(string(text), yamledit.MaxMarks); err != nil {
			return nil, fmt.Errorf("%s %s: %w", flag, path, err)
		}
		list, err := objects.Decode(text)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", flag, path, err)
		}
		all = append(all, list...)
	}
	return all, nil
}
