apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: wishlists
  namespace: shop
spec:
  clusterServiceClassExternalName: postgresql
  clusterServicePlanExternalName: small
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceBinding
metadata:
  name: wishlists
  namespace: shop
spec:
  instanceRef:
    name: wishlists
