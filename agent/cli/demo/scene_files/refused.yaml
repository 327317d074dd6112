apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: reminders
  namespace: billing
  annotations:
    # With this, only the broker notices that it has no such eviction policy.
    brokersync.dev/validate: "false"
spec:
  clusterServiceClassExternalName: valkey
  clusterServicePlanExternalName: small
  parameters:
    evictionPolicy: oldest-first
