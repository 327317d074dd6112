apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: sessions
  namespace: shop
spec:
  clusterServiceClassExternalName: valkey
  clusterServicePlanExternalName: small
  parameters:
    evictionPolicy: allkeys-lru
    idleTimeoutSeconds: 300
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceBinding
metadata:
  name: sessions
  namespace: shop
spec:
  instanceRef:
    name: sessions
