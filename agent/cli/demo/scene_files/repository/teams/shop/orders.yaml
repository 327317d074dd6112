apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: orders
  namespace: shop
spec:
  clusterServiceClassExternalName: postgresql
  clusterServicePlanExternalName: small
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceBinding
metadata:
  name: orders
  namespace: shop
spec:
  instanceRef:
    name: orders
