apiVersion: v2
name: linkerd-control-plane
description: The stage that a namespace's owner installs, after the setup stage
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
