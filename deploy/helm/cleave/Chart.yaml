apiVersion: v2
name: cleave
description: An edge server for split neural-network inference
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0" # for autoscaling/v2
