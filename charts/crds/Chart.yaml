apiVersion: v2
name: linkerd-crds
description: The custom resources and their roles, shared by every control plane in a cluster
type: application
version: 0.2.0
appVersion: dev
