apiVersion: v2
name: upstream
description: A stand-in for upstream Linkerd. Its objects have upstream's names, labels and selectors, and its pods do nothing.
version: 1.0.0
