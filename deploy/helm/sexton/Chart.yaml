apiVersion: v2
name: sexton
description: Finishes what a deletion starts, on one Kubernetes hub or many.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [cleanup, finalizers, multicluster]
