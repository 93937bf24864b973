apiVersion: v2
name: linkerd-cni
description: The optional stage that redirects pod traffic from the node, once for each cluster
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
