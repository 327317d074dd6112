# Values for the chart. They are no declaration, so .brokersyncignore names this file.
source:
  repo: https://git.example.com/platform/services.git
  alsoKind: Namespace,RoleBinding
rbac:
  # So that the teams' `diff` knows the plans, the prices and the policies.
  catalogGroups: [shop, search, billing]
  extraRules:
    - apiGroups: [""]
      resources: [namespaces]
      verbs: [create, patch]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [rolebindings]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [clusterroles]
      resourceNames: [brokersync-developer]
      verbs: [bind]
