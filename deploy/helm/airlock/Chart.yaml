apiVersion: v2
name: airlock
description: MicroVM sandboxes for untrusted code
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
