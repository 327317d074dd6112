apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: carts
  namespace: shop
spec:
  clusterServiceClassExternalName: valkey
  clusterServicePlanExternalName: small
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceBinding
metadata:
  name: carts
  namespace: shop
spec:
  instanceRef:
    name: carts
