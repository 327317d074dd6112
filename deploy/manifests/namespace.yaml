apiVersion: v1
kind: Namespace
metadata:
  name: brokersync
  labels:
    pod-security.kubernetes.io/enforce: restricted
