# Every team: three plans, and a budget.
apiVersion: brokersync.dev/v1alpha1
kind: ServicePolicy
metadata:
  name: teams
spec:
  namespaceSelector:
    matchExpressions: [{key: team, operator: Exists}]
  plans: [valkey/*, postgresql/small]
  limits:
    instances: 6
    monthlyCost: {usd: 80}
---
# Production must meet both policies.
apiVersion: brokersync.dev/v1alpha1
kind: ServicePolicy
metadata:
  name: production
spec:
  namespaceSelector:
    matchLabels: {stage: production}
  parameters:
    - plans: [valkey/*]
      schema:
        properties:
          idleTimeoutSeconds: {maximum: 3600}
      message: Production closes idle connections within an hour.
  deletion:
    grace: 7d
