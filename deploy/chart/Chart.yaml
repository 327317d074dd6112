apiVersion: v2
name: brokersync
description: A GitOps sync agent for Open Service Brokers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
