// Package podmutator serves PodMutations on their own, with no access to a cluster.
package podmutator

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/textfile"
	"example.com/linkerd/pkg/podmutation"
)

// envPrefix begins the variables that stand in for flags, as in a Deployment written for Legion.
const envPrefix = "LEGION_"

type options struct {
	process         app.Options
	debug           bool
	cert, key, file string
	ignore          podmutation.Ignore
}

// Command returns the pod-mutator subcommand.
func Command() *cobra.Command {
	o := options{process: app.Options{LogLevel: "info", LogFormat: "json"}}
	var with, without []string
	cmd := &cobra.Command{
		Use:   "pod-mutator [flags] [FILE]",
		Short: "Serve a webhook that applies the PodMutations in FILE, with no access to a cluster",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := flagsFromEnv(cmd.Flags()); err != nil {
				return err
			}
			if o.ignore.WithAnnotation, err = parsePairs("ignore-pods-with-annotation", with); err != nil {
				return err
			}
			if o.ignore.WithoutAnnotation, err = parsePairs("ignore-pods-without-annotation", without); err != nil {
				return err
			}
			if len(args) == 0 {
				return errors.New("there is nothing to apply; name a PodMutation file: linkerd-controller pod-mutator FILE")
			}
			if o.file = args[0]; o.debug {
				o.process.LogLevel, o.process.LogFormat = "debug", "text"
			}
			return app.Run(cmd.Context(), cmd.ErrOrStderr(), o.process, o.start)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.debug, "debug", "d", false, "log each review")
	flags.StringVar(&o.cert, "cert", "cert.pem", "PEM certificate of the webhook; read again when it changes")
	flags.StringVar(&o.key, "key", "key.pem", "PEM key of that certificate")
	flags.StringVar(&o.process.Addr, "listen-webhook", ":10002", "address of /webhook, over HTTPS")
	flags.StringVar(&o.process.AdminAddr, "listen-insecure", ":10003", "address of /metrics and /healthz, over HTTP")
	flags.DurationVar(&o.process.DrainDelay, "drain-delay", 0, "how long to keep serving after SIGTERM")
	flags.BoolVar(&o.ignore.WithHostNetwork, "ignore-pods-with-host-network", false, "leave pods on the host network alone")
	flags.StringArrayVar(&with, "ignore-pods-with-annotation", nil, "leave pods with this `KEY=VALUE` alone; repeatable")
	flags.StringArrayVar(&without, "ignore-pods-without-annotation", nil, "leave pods without this `KEY=VALUE` alone; repeatable")
	return cmd
}

// flagsFromEnv fills each flag that was not given from its variable, which holds one value a line.
func flagsFromEnv(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := envPrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if flag.Changed {
			return
		}
		for line := range strings.Lines(os.Getenv(name)) {
			if fault := flag.Value.Set(strings.TrimRight(line, "\r\n")); fault != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, fault))
			}
		}
	})
	return err
}

func parsePairs(flag string, pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("--%s %q: use KEY=VALUE", flag, pair)
		}
		if earlier, repeated := values[key]; repeated && earlier != value {
			return nil, fmt.Errorf("--%s gives %s both %q and %q; keep one", flag, key, earlier, value)
		}
		values[key] = value
	}
	return values, nil
}

func (o *options) start(ctx context.Context, a *app.App) error {
	mutations, err := followFiles(ctx, a, "pod-mutations", parseMutations, o.file)
	if err != nil {
		return err
	}
	certificate, err := followFiles(ctx, a, "certificate", parseKeyPair, o.cert, o.key)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	metrics := admission.NewMetrics(a.Metrics)
	mux.Handle("/webhook", admission.NewHandler("pod-mutator", a.Log, metrics, func(_ context.Context, request *admission.Request) admission.Response {
		current, _ := mutations.Get()
		return admit(request, current, o.ignore)
	}))
	return a.Serve(ctx, a.Addr, admission.NewServer(mux, &tls.Config{
		MinVersion:   tls.VersionTLS12,
		CipherSuites: pki.WebhookCipherSuites(),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			current, _ := certificate.Get()
			return current, nil
		},
	}))
}

func admit(request *admission.Request, mutations []*podmutation.Mutation, ignore podmutation.Ignore) admission.Response {
	// Most of a pod cannot change once it exists, so a patch on an update would only make that fail.
	if !request.CreatesPod() || ignore.Matches(request.Object) {
		return admission.Response{}
	}
	result, err := podmutation.Apply(mutations, request.Object, map[string]string{corev1.LabelMetadataName: request.Namespace})
	return admission.Response{Refusal: err, Patch: result.Patch.JSON(), Warnings: result.Warnings}
}

func parseMutations(files [][]byte) ([]*podmutation.Mutation, error) {
	mutations, err := podmutation.Parse(files[0])
	for _, mutation := range mutations {
		if mutation.NeedsNamespaceLabels() {
			return nil, fmt.Errorf("spec.namespaceSelector: with no cluster access only %s is known; select on other labels in the webhook configuration",
				corev1.LabelMetadataName)
		}
	}
	return mutations, err
}

func parseKeyPair(files [][]byte) (*tls.Certificate, error) {
	cert, certErr := textfile.Decode(files[0])
	key, keyErr := textfile.Decode(files[1])
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	return &pair, err
}
