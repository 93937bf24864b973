{{- /* A schema cannot refer to itself, so the validating webhook checks the conditions inside a condition. */ -}}
{{- define "crds.operands" -}}
all:
  description: Holds if every one of these conditions does.
  type: array
  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
any:
  description: Holds if at least one of these conditions does.
  type: array
  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
not:
  description: Holds if this condition does not.
  type: object
  x-kubernetes-preserve-unknown-fields: true
{{- end }}
{{- if include "crds.wanted" (list . "serviceprofiles.linkerd.io") }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceprofiles.linkerd.io
  labels:
    linkerd.io/stage: shared
  annotations:
    linkerd.io/version: {{ .Chart.AppVersion | quote }}
    # Deleting a CRD deletes every object of its kind.
    helm.sh/resource-policy: keep
spec:
  group: linkerd.io
  scope: Namespaced
  names:
    kind: ServiceProfile
    listKind: ServiceProfileList
    plural: serviceprofiles
    singular: serviceprofile
    shortNames: [sp]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The routes, timeouts and retries of the Service whose full DNS name this object bears.
          type: object
          properties:
            spec:
              description: What proxies are told about the Service.
              type: object
              properties:
                routes:
                  description: Tried in order; the first that matches a request applies.
                  type: array
                  items:
                    type: object
                    required: [name, condition]
                    properties:
                      name:
                        description: The rt_route label of the route's metrics.
                        type: string
                      condition:
                        description: The requests of this route. Every field that is set must hold.
                        type: object
                        properties:
                          method:
                            description: An HTTP method, such as GET.
                            type: string
                          pathRegex:
                            description: A regular expression for the whole path, without the query.
                            type: string
                          {{- include "crds.operands" . | nindent 26 }}
                      responseClasses:
                        description: Which responses are failures. Without a match, those with a 5xx status are.
                        type: array
                        items:
                          type: object
                          required: [condition]
                          properties:
                            isFailure:
                              description: Whether these responses count as failures.
                              type: boolean
                            condition:
                              description: The responses of this class. Every field that is set must hold.
                              type: object
                              properties:
                                status:
                                  description: Status codes from min to max. Either alone means that one code.
                                  type: object
                                  properties:
                                    min: {type: integer, minimum: 100, maximum: 599}
                                    max: {type: integer, minimum: 100, maximum: 599}
                                {{- include "crds.operands" . | nindent 32 }}
                      isRetryable:
                        description: Whether a failed request may be sent again.
                        type: boolean
                      timeout:
                        description: How long a request may take, retries included, such as 250ms.
                        type: string
                retryBudget:
                  description: Limits the retries of all routes together.
                  type: object
                  required: [retryRatio, minRetriesPerSecond, ttl]
                  properties:
                    retryRatio:
                      description: Retries allowed for each recent request.
                      type: number
                      minimum: 0
                    minRetriesPerSecond:
                      description: Retries allowed each second on top of the ratio.
                      type: integer
                      minimum: 0
                    ttl:
                      description: How long a request counts as recent, from 1s to 60s.
                      type: string
                dstOverrides:
                  description: Sends the Service's traffic to these destinations instead, in proportion to their weights.
                  type: array
                  items:
                    type: object
                    required: [authority, weight]
                    properties:
                      authority:
                        description: A Service's full DNS name, with an optional port.
                        type: string
                      weight:
                        description: A whole number, or a quantity such as 500m.
                        x-kubernetes-int-or-string: true
                        pattern: '^([0-9]{1,12}(\.[0-9]{0,9})?|\.[0-9]{1,9})([mkMG]|[KMG]i|[eE][-+]?[0-9])?$'
                opaquePorts:
                  description: The ports on which no protocol is detected, each as a key with an empty object.
                  type: object
                  additionalProperties: {type: object}
{{- end }}
