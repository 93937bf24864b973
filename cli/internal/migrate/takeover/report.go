package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/finding"
	checkreport "example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// The names by which --accept takes a kind of risk. That of a value is the value's own key.
const (
	riskVersion       = "version"
	riskDefaultPolicy = "default-policy"
	riskPolicy        = "policy"
	riskProbes        = "open-probes"
	riskRoutes        = "routes"
	riskAnnotations   = "annotations"
	riskNetwork       = "network-policies"
	riskCluster       = "cluster"
	riskCNI           = "cni"
	riskHelm          = "helm"
	riskInjection     = "inject-label"
	riskSoak          = "soak"
)

// maxAccepted keeps the record of a move within what one argument of a command can hold.
const maxAccepted = 5000

// A Report says what is installed, and what a move would change.
type Report struct {
	in   *Install
	plan *plan
	// cluster is the cluster as the checks would see it after the move.
	cluster *snapshot.Snapshot
	// pods are those that have one of upstream's proxies, apart from its control plane's.
	pods   []corev1.Pod
	plugin *cniPlugin

	facts [][2]string
	// notes are differences that do no harm. A risk stops the move until it is accepted, and a blocker until it is removed.
	notes, blockers []string
	risks           []risk
}

type risk struct{ name, text string }

func (k risk) hash() string { return shortHash(k.text) }

func (r *Report) accepted(found risk) bool { return slices.Contains(r.in.state.Accepted, found.hash()) }

func (r *Report) notef(format string, args ...any) {
	r.notes = finding.AppendNew(r.notes, fmt.Sprintf(format, args...))
}

func (r *Report) blockf(format string, args ...any) {
	r.blockers = finding.AppendNew(r.blockers, fmt.Sprintf(format, args...))
}

func (r *Report) riskf(name, format string, args ...any) {
	if found := (risk{name, fmt.Sprintf(format, args...)}); !slices.Contains(r.risks, found) {
		r.risks = append(r.risks, found)
	}
}

// Report examines the cluster. Anything that cannot be read is an error, since the unread part could be what must stop the move.
func (in *Install) Report(ctx context.Context) (*Report, error) {
	switch in.state.Phase {
	case move.Finished:
		return nil, in.require("start")
	case move.Finishing:
		return nil, fmt.Errorf("the last step is running or was interrupted; unless it is running, repeat it:\n  %s",
			in.state.Next(in.Namespace).For(in.Client.Target.ForCommands()))
	default:
	}
	if err := in.convert(); err != nil {
		return nil, err
	}
	r := &Report{in: in}
	var err error
	if r.plan, err = in.plan(ctx); err != nil {
		return nil, err
	}
	r.cluster = snapshot.New(ctx, in.Client, in.Client.Target.ForCommands(), snapshot.Options{Namespace: in.Namespace, Clock: clock.RealClock{}})
	r.cluster.Setup = func() (*config.Setup, error) { return r.plan.setup, nil }
	r.cluster.Mesh = func() (*config.Mesh, error) { return r.plan.mesh, nil }
	r.cluster.Plan = func() (*snapshot.Plan, error) {
		return &snapshot.Plan{Stage: names.StageSetup, Objects: r.plan.objects, Chosen: true}, nil
	}
	r.pods, err = r.cluster.ListPods(ctx, metav1.NamespaceAll,
		metav1.ListOptions{LabelSelector: names.LabelNamespace + "=" + in.Namespace, FieldSelector: workload.Unfinished})
	if err != nil {
		return nil, err
	}
	r.pods = slices.DeleteFunc(r.pods, func(pod corev1.Pod) bool {
		ofControlPlane := pod.Namespace == in.Namespace && slices.Contains(move.Components(), pod.Labels[names.LabelComponent])
		return ofControlPlane || inject.ProxyContainer(&pod.Spec) == nil
	})
	for _, examine := range []func(context.Context) error{
		r.describeInstall, r.examineSettings, r.examineControlPlane, r.examinePods, r.examineInjection, r.examineNeighbours,
		r.examineNetworkPolicies, r.examineAuthorization, r.examineRoutes, r.examineAnnotations,
	} {
		if err := examine(ctx); err != nil {
			return nil, err
		}
	}
	return r, r.accept()
}

// accept records only risks that exist, so that a mistyped name is an error and nothing is accepted before it has been seen.
func (r *Report) accept() error {
	for _, name := range r.in.Accept {
		if !slices.ContainsFunc(r.risks, func(found risk) bool { return found.name == name }) {
			return fmt.Errorf("--accept %.80q: the report has no risk of that name; '%s' lists them", name, move.Command(r.in.Namespace))
		}
	}
	var hashes []string
	for _, found := range r.risks {
		if r.accepted(found) || slices.Contains(r.in.Accept, found.name) {
			hashes = append(hashes, found.hash())
		}
	}
	if r.in.state.Accepted = hashes; len(hashes) > maxAccepted {
		return fmt.Errorf("--accept: that makes %d risks, and the limit is %d; deal with some of them first", len(hashes), maxAccepted)
	}
	return nil
}

func (r *Report) describeInstall(ctx context.Context) (err error) {
	if r.plugin, err = r.in.readCNI(ctx, r.plan); err != nil {
		return err
	}
	releases, lost, err := r.in.helmReleases(ctx, r.plugin)
	for _, release := range lost {
		r.riskf(riskHelm, "The records of the Helm release %s are in no Secret or ConfigMap of its namespace, nor of exactly one other. "+
			"The last step could not hide it from Helm, and uninstalling it would delete the mesh; remove its records yourself.", release)
	}
	method := "upstream's CLI, or manifests from its chart"
	if len(releases)+len(lost) > 0 {
		method = "Helm, as " + strings.Trim(fmt.Sprint(slices.Concat(releases, lost)), "[]")
		r.notef("The last step hides those Helm releases from Helm, whole, with any other chart that they hold. " +
			"From then on 'linkerd upgrade' manages the mesh.")
	}
	issuer := "kept by upstream"
	if r.plan.mesh.Identity.Issuer == config.IssuerExternal {
		issuer = "kept by another tool"
	}
	redirection := "an init container"
	if r.plan.mesh.CNIEnabled {
		redirection = "the CNI plugin"
	}
	r.facts = [][2]string{
		{"version", r.in.setting("linkerdVersion")}, {"installed with", method}, {"replicas", r.in.setting("controllerReplicas")},
		{"issuer", fmt.Sprintf("%q, %s, valid until %s", r.plan.issuer.Cert.Subject.CommonName, issuer, r.plan.issuer.Cert.NotAfter.Format(time.DateOnly))},
		{"trust anchors", fmt.Sprint(len(r.plan.roots))}, {"redirection", redirection}, {"meshed pods", fmt.Sprint(len(r.pods))},
		{"move", cmp.Or(string(r.in.state.Phase), "not begun")},
	}
	return err
}

func (r *Report) examineSettings(context.Context) error {
	if r.in.state.Values != r.in.valuesHash() {
		r.blockf("Upstream's values have changed since the move began. Return with '%s', and start again.",
			move.State{Phase: move.Returning}.Next(r.in.Namespace))
	}
	if until := r.in.state.SoakUntil; r.in.beforeFinish && r.in.Now.Before(until) {
		r.riskf(riskSoak, "Some proxies may hold a certificate from upstream until %s, so a renewal that fails here may not show yet. Wait until then.",
			until.Format(time.RFC3339))
	}
	conversions := []*migrate.Conversion{r.in.converted}
	switch {
	case r.plugin == nil:
	case r.plugin.obstacle != nil:
		r.riskf(riskCNI, "The CNI plugin cannot be taken over, because %v. It would stay as it is, and check would fail until you "+
			"replace it with 'linkerd install cni'.", r.plugin.obstacle)
	case r.plugin.converted != nil:
		conversions = append(conversions, r.plugin.converted)
		r.notef("The last step replaces the CNI plugin's pods, one node at a time, as an upgrade of it does.")
	}
	for _, conversion := range conversions {
		for _, f := range conversion.Findings {
			switch {
			case f.Path == "identity.serviceAccountTokenProjection" && f.Risk != "":
				r.blockf("%s is false: %s. Set it to true in upstream, and restart the meshed pods.", f.Path, f.Detail)
			case f.Refused:
				r.riskf(f.Path, "%s is not carried over: %s. Give its counterpart a value with --set.", f.Path, f.Detail)
			case f.Risk != "":
				r.riskf(f.Path, "%s %s: %s.", f.Path, f.Risk, f.Detail)
			}
		}
	}
	r.notef("After the last step, upstream's CLI no longer works on this mesh, and new pods get the proxy %s.", r.plan.mesh.Proxy.Image.Version)
	return nil
}

// runChecks gives the failures and warnings of some of a category's checks to found.
func (r *Report) runChecks(ctx context.Context, checks []rule.Check, found func(f *finding.Finding), ids ...string) error {
	for _, check := range checks {
		if !slices.Contains(ids, check.ID) {
			continue
		}
		for _, f := range finding.Flatten(check.Run(ctx, r.cluster)) {
			// A failure that is worth retrying is a request that failed.
			if f.Unverified || f.Retry != finding.NoRetry {
				return fmt.Errorf("the report would be incomplete, as %s could not be checked: %w", check.ID, f)
			}
			if f.Status == checkreport.Error || f.Status == checkreport.Warning {
				found(f)
			}
		}
	}
	return nil
}

// stopsText lists what stops the move. It is empty if nothing does.
func (r *Report) stopsText() string {
	var text strings.Builder
	for _, blocker := range r.blockers {
		fmt.Fprintf(&text, "  - %s\n", blocker)
	}
	var open []string
	for _, found := range r.risks {
		if !r.accepted(found) {
			fmt.Fprintf(&text, "  - [%s] %s\n", found.name, found.text)
			open = finding.AppendNew(open, found.name)
		}
	}
	if len(open) > 0 {
		fmt.Fprintf(&text, "Deal with each of these. To take a risk in brackets instead, name it: --accept %s\n", strings.Join(open, ","))
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// Write prints the report, with what stops the move last, where a terminal keeps it in view. It returns an error if anything does.
func (r *Report) Write(to io.Writer) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Upstream Linkerd in namespace %s\n", r.in.Namespace)
	for _, fact := range r.facts {
		fmt.Fprintf(table, "  %s\t%s\n", fact[0], fact[1])
	}
	fmt.Fprintln(table, "\nIts settings, apart from those that are empty or have no counterpart and are at upstream's default")
	err := errors.Join(table.Flush(), writeSettings(&text, r.in.converted))
	if r.plugin != nil && r.plugin.converted != nil {
		text.WriteString("\nThe settings of its CNI plugin\n")
		err = errors.Join(err, writeSettings(&text, r.plugin.converted))
	}
	text.WriteString("\nWhat will be different\n")
	for _, note := range r.notes {
		fmt.Fprintf(&text, "  - %s\n", note)
	}
	for _, found := range r.risks {
		if r.accepted(found) {
			fmt.Fprintf(&text, "  - [%s, accepted] %s\n", found.name, found.text)
		}
	}
	if stops := r.stopsText(); stops != "" {
		fmt.Fprintf(&text, "\nWhat stops the move\n%s\n", stops)
		err = errors.Join(err, errors.New("the move is not safe yet"))
	} else {
		fmt.Fprintf(&text, "\nNothing stops the move. Next, with any flags that you gave here:\n  %s\n",
			r.in.state.Next(r.in.Namespace).For(r.cluster.Target))
	}
	_, writeErr := io.WriteString(to, text.String())
	return errors.Join(err, writeErr)
}

// writeSettings leaves out what the user never chose, since upstream stores every value that it has.
func writeSettings(to io.Writer, conversion *migrate.Conversion) error {
	shown := *conversion
	shown.Findings = slices.DeleteFunc(slices.Clone(shown.Findings), migrate.Finding.Unchosen)
	for i, f := range shown.Findings {
		if strings.HasPrefix(f.Path, "identity.issuer.tls.") || f.Path == "identityTrustAnchorsPEM" {
			shown.Findings[i].Detail = "kept as it is in the cluster"
		}
	}
	return shown.Settings(to)
}
