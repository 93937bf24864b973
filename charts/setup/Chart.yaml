apiVersion: v2
name: linkerd-setup
description: The stage that a cluster admin installs, after the CRDs
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
