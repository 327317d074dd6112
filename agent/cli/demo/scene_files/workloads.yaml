# The teams' applications, which another tool would deploy. The cluster has no node to run them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      containers:
        - name: app
          image: storefront
          envFrom: [{secretRef: {name: orders}}, {secretRef: {name: sessions}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      containers:
        - name: app
          image: checkout
          envFrom: [{secretRef: {name: orders}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: autocomplete, namespace: search}
spec:
  selector: {matchLabels: {app: autocomplete}}
  template:
    metadata: {labels: {app: autocomplete}}
    spec:
      containers:
        - name: app
          image: autocomplete
          envFrom: [{secretRef: {name: suggestions}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: invoicing, namespace: billing}
spec:
  selector: {matchLabels: {app: invoicing}}
  template:
    metadata: {labels: {app: invoicing}}
    spec:
      containers:
        - name: app
          image: invoicing
          envFrom: [{secretRef: {name: invoices}}]
