package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/migrate"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/cni"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/names"
)

const cniName = cni.RoleName

// A cniPlugin is upstream's install of the CNI plugin.
type cniPlugin struct {
	namespace string
	// theirs is upstream's DaemonSet, unless an interrupted step has deleted it.
	theirs    *unstructured.Unstructured
	converted *migrate.Conversion
	// objects are our CNI stage. If there are none, obstacle says why the plugin stays as it is.
	objects  objects.List
	obstacle error
}

// readCNI returns nil if the mesh uses no plugin, or already ours.
func (in *Install) readCNI(ctx context.Context, p *plan) (plugin *cniPlugin, err error) {
	if !p.mesh.CNIEnabled {
		return plugin, nil
	}
	live, err := in.get(ctx, reference(rbacV1, "ClusterRoleBinding", "", cniName))
	if err != nil || live == nil {
		return &cniPlugin{obstacle: errors.New("there is no ClusterRoleBinding " + cniName + " to find it by")}, err
	}
	binding, err := objects.As[rbacv1.ClusterRoleBinding](live)
	if err != nil || len(binding.Subjects) == 0 {
		return &cniPlugin{obstacle: errors.New("its ClusterRoleBinding names no account")}, err
	}
	plugin = &cniPlugin{namespace: binding.Subjects[0].Namespace}
	if plugin.theirs, err = in.get(ctx, reference("apps/v1", "DaemonSet", plugin.namespace, cniName)); err != nil {
		return nil, err
	}
	if plugin.theirs != nil && plugin.theirs.GetLabels()[names.LabelStage] != "" {
		return nil, nil //nolint:nilnil // There is nothing to take over.
	}
	configMap, err := stored.ConfigMap(ctx, in.Client, plugin.namespace, names.CNIConfigMap)
	switch {
	case stored.Unknown(err):
		return nil, err
	case err != nil:
		plugin.obstacle = err
	case plugin.namespace == in.Namespace:
		plugin.obstacle = errors.New("it is in the control plane's namespace, whose owner it would make root on every node")
	default:
		plugin.obstacle = plugin.render(ctx, in, configMap)
	}
	return plugin, nil
}

func (c *cniPlugin) render(ctx context.Context, in *Install, configMap *corev1.ConfigMap) error {
	choices, err := c.choices(ctx, in, configMap)
	if err != nil {
		return err
	}
	// The stage is rendered as for an empty cluster, since it refuses to stand beside another tool's plugin.
	request := stage.Request{Namespace: c.namespace, State: stored.Manifests{}, Now: in.Now}
	result, err := stage.Install(ctx, request, []stage.Stage{cni.Stage{Choices: choices}}, nil)
	c.objects = result.Objects
	return err
}

func (c *cniPlugin) choices(ctx context.Context, in *Install, configMap *corev1.ConfigMap) (values.Tree, error) {
	if record, err := stored.CNI(ctx, in.Client, c.namespace); !stored.Absent(err) {
		if err != nil {
			return nil, err
		}
		return values.ToTree(record.Choices) // An interrupted step has stored them.
	}
	if c.theirs == nil {
		return nil, fmt.Errorf("there is no DaemonSet %s/%s", c.namespace, cniName)
	}
	daemonSet, err := objects.As[appsv1.DaemonSet](c.theirs)
	if err != nil {
		return nil, err
	}
	live, err := in.Client.Get(ctx, reference("v1", "ServiceAccount", c.namespace, cniName))
	if err != nil {
		return nil, fmt.Errorf("its ServiceAccount cannot be read: %w", err)
	}
	account, err := objects.As[corev1.ServiceAccount](live)
	if err != nil {
		return nil, err
	}
	template := &daemonSet.Spec.Template
	template.Spec.ImagePullSecrets = append(template.Spec.ImagePullSecrets, account.ImagePullSecrets...)
	theirs, err := cniValues(configMap, template)
	if err == nil {
		c.converted, err = migrate.Convert(theirs, migrate.Source{CNI: true, Stable: true})
	}
	if err != nil {
		return nil, err
	}
	parts, err := c.converted.Stages()
	if err != nil {
		return nil, err
	}
	// The images come from wherever the control plane's do.
	choices := values.Merge(parts[0], values.Tree{"createNamespace": false})
	if registry := in.registry(ctx); registry != nil {
		choices["registry"] = registry
	}
	return choices, nil
}

func (in *Install) registry(ctx context.Context) any {
	// The plan has read the record and rendered its choices, so neither step can fail but for a record that is not there yet.
	record, _ := stored.ControlPlane(ctx, in.Client, in.Namespace)
	choices, _ := overStored(record, in.ControlPlane)
	return choices["registry"]
}

// cniValues works out the values of upstream's chart from its objects, as that chart stores none.
func cniValues(configMap *corev1.ConfigMap, template *corev1.PodTemplateSpec) (values.Tree, error) {
	pod := &template.Spec
	var plugin struct {
		LogLevel string         `json:"log_level"`
		Linkerd  map[string]any `json:"linkerd"`
	}
	if err := json.Unmarshal([]byte(configMap.Data["cni_network_config"]), &plugin); err != nil || len(pod.Containers) == 0 {
		return nil, fmt.Errorf("ConfigMap %s/%s holds no plugin configuration that can be read", configMap.Namespace, configMap.Name)
	}
	ports := func(key string) (list []string) {
		items, _ := plugin.Linkerd[key].([]any)
		for _, item := range items {
			list = append(list, fmt.Sprint(item))
		}
		return list
	}
	installer := pod.Containers[0]
	image, _, _ := strings.Cut(installer.Image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		image = image[:colon]
	}
	theirs := map[string]any{
		"destCNINetDir": configMap.Data["dest_cni_net_dir"], "destCNIBinDir": configMap.Data["dest_cni_bin_dir"], "logLevel": plugin.LogLevel,
		"inboundProxyPort": plugin.Linkerd["incoming-proxy-port"], "outboundProxyPort": plugin.Linkerd["outgoing-proxy-port"],
		"proxyUID": plugin.Linkerd["proxy-uid"], "proxyGID": plugin.Linkerd["proxy-gid"], "useWaitFlag": plugin.Linkerd["use-wait-flag"],
		"iptablesMode": plugin.Linkerd["iptables-mode"], "disableIPv6": plugin.Linkerd["ipv6"] != true,
		"portsToRedirect": strings.Join(ports("ports-to-redirect"), ","), "ignoreOutboundPorts": strings.Join(ports("outbound-ports-to-ignore"), ","),
		"tolerations": pod.Tolerations, "nodeSelector": pod.NodeSelector, "priorityClassName": pod.PriorityClassName,
		"imagePullSecrets": pod.ImagePullSecrets, "extraInitContainers": pod.InitContainers,
		"image":            map[string]any{"name": image, "pullPolicy": installer.ImagePullPolicy},
		"repairController": map[string]any{"enabled": len(pod.Containers) > 1},
	}
	delete(template.Labels, "k8s-app")
	delete(template.Labels, names.LabelCNI)
	resources := map[string]map[string]string{}
	for bound, amounts := range map[string]corev1.ResourceList{"request": installer.Resources.Requests, "limit": installer.Resources.Limits} {
		for name, amount := range amounts {
			if resources[string(name)] == nil {
				resources[string(name)] = map[string]string{}
			}
			resources[string(name)][bound] = amount.String()
		}
	}
	theirs["podLabels"], theirs["resources"] = template.Labels, resources
	if context := installer.SecurityContext; context != nil {
		theirs["privileged"] = context.Privileged
	}
	if pod.Affinity != nil {
		theirs["nodeAffinity"] = pod.Affinity.NodeAffinity
	}
	// Upstream's chart begins this list with the proxy's own two ports.
	if ignored := ports("inbound-ports-to-ignore"); len(ignored) >= 2 {
		theirs["proxyAdminPort"], theirs["proxyControlPort"] = json.Number(ignored[0]), json.Number(ignored[1])
		theirs["ignoreInboundPorts"] = strings.Join(ignored[2:], ",")
	}
	text, err := json.Marshal(theirs)
	if err != nil {
		return nil, err
	}
	return migrate.ReadFiles([]string{"-"}, strings.NewReader(string(text)))
}

// replaceCNI has our DaemonSet adopt upstream's pods, so that the plugin changes one node at a time, as in an upgrade.
// The script does not wait for that, since one node that is down would hold it up.
func (s *script) replaceCNI(ctx context.Context, plugin *cniPlugin) error {
	if plugin == nil || plugin.objects == nil {
		return nil
	}
	isDaemonSet := func(object *unstructured.Unstructured) bool { return object.GetKind() == "DaemonSet" }
	rest := slices.DeleteFunc(slices.Clone(plugin.objects), isDaemonSet)
	s.explain("A DaemonSet's selector cannot change, so ours replaces that of upstream's CNI plugin, and adopts its pods.")
	s.apply(rest)
	if err := s.disown(ctx, rest); err != nil {
		return err
	}
	if plugin.theirs != nil {
		s.remove(plugin.theirs, "--cascade=orphan")
	}
	s.apply(plugin.objects.Filter(isDaemonSet))
	return nil
}
