{{- $v := .Values }}
{{- if $v.repairController.enabled }}
{{- $name := "linkerd-cni-repair" }}
{{- $selector := dict "linkerd.io/cni-resource" "repair" }}
{{- /* The account is not the plugin's, whose token lies in a file on every node. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote $v.namespace }}
  labels: {{ include "cni.labels" . }}
---
{{- /* RBAC can grant only the deletion of every pod, so this narrows it. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{ include "cni.labels" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
  - name: repair-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ $v.namespace }}:{{ $name }}'
  validations:
  - message: the repair controller may delete only a pod that its network validator holds back
    expression: >-
      oldObject.status.?phase.orValue('') == 'Pending' && oldObject.status.?initContainerStatuses.orValue([]).exists(c,
      c.name == 'linkerd-network-validator' && c.?lastState.?terminated.?exitCode.orValue(0) == 95)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{ include "cni.labels" . }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "cni.labels" . }}
  annotations:
    linkerd.io/reasons: |-
      find the pods on its node whose network validator fails
      have such a pod made again; an admission policy refuses the deletion of any other
      record each deletion
rules:
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ include "cni.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $v.namespace }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ quote $v.namespace }}
  labels: {{ include "cni.labels" . }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector $v.podLabels | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "cni.placement" . | nindent 6 }}
      containers:
      - name: repair
        image: {{ include "cni.image" . }}
        imagePullPolicy: {{ $v.imagePullPolicy }}
        command:
        - /usr/lib/linkerd/linkerd-cni-repair-controller
        - --admin-addr={{ $v.proxyInit.ipv6 | ternary "[::]" "0.0.0.0" }}:9990
        - --log-level=warn,linkerd_cni_repair_controller={{ $v.logLevel }}
        env:
        - name: LINKERD_CNI_REPAIR_CONTROLLER_NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - name: LINKERD_CNI_REPAIR_CONTROLLER_POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
        - {name: admin, containerPort: 9990}
        readinessProbe: {httpGet: {path: /ready, port: admin}, periodSeconds: 5, timeoutSeconds: 5}
        livenessProbe: {httpGet: {path: /live, port: admin}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
        resources: {{ include "cni.resources" $v.repairController.resources }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          runAsNonRoot: true
          runAsUser: 65534
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          seccompProfile: {type: RuntimeDefault}
          capabilities: {drop: [ALL]}
{{- end }}
