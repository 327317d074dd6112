# `deployment` runs `brokersync run`. `cronjob` runs `brokersync sync`.
mode: deployment

image:
  repository: brokersync
  tag: ""  # By default the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The administrator's own source. Without `repo`, the agent serves the cluster's GitSources.
# Each value is the flag of the same name, and an empty one leaves the flag's default.
source:
  repo: ""
  ref: ""
  path: ""
  name: ""
  gitSecret: ""
  verifySecret: ""
  decryptionSecret: ""
  notifySecret: ""  # A Secret whose key `urls` has one Apprise URL a line.
  defaultNamespace: ""
  alsoKind: ""  # Such as Namespace,ConfigMap. The agent needs rbac.extraRules for them.
  ignoreKind: ""  # Such as Deployment,Service, which another tool syncs.
  helm: false  # Renders the charts under the path.
  helmValues: ""  # Such as values-eu.yaml,../production.yaml.
  helmRelease: ""
  allowEmpty: false
  maxDeprovisions: null
  deprovisionWindow: ""
  deletionPolicy: ""
  deletionGrace: ""
  holdInUse: false
  ledger: ""  # A branch in which the agent keeps every ID, such as brokersync/production.
  ledgerRepo: ""
  ledgerSecret: ""
  forge: ""  # github, gitlab or gitea, for commit statuses.
  forgeSecret: ""
  forgeUrl: ""
  forgeContext: ""

# Hosts that tenants may name, such as git.example.com or *.example.com.
allowedHosts: []
# Holds every namespaced ServiceBroker to allowedHosts, also one that is made with kubectl.
restrictBrokerHosts: false

deployment:
  replicas: 2
  # When source.repo is polled: an interval (30s by default), or a cron schedule.
  interval: ""
  schedule: ""
  timeZone: ""
  verifyInterval: ""  # How often brokers are checked against status, such as 6h. By default never.
  webhookSecret: ""  # The name of a Secret. It turns POST /webhook on.
  previews: false  # Comments on the pull requests of source.repo with their diffs.
  host: ""  # Every address.
  port: 8080
  podDisruptionBudget: true

cronJob:
  schedule: "*/5 * * * *"
  timeZone: ""
  timeoutSeconds: 240

# The web console, for an authenticating proxy in front of it. docs/console.md has an example.
console:
  enabled: false
  externalUrl: ""  # What users type to reach the proxy, such as https://brokersync.example.com.
  ingressFrom: []  # The proxy's pods, as NetworkPolicy peers. networkPolicy.enabled needs them.
  maxViews: 20  # How many users' views it keeps in memory.
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

# Both need the Prometheus Operator's CRDs, and the mode `deployment`.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# Closes the agent's network, except for what is listed. docs/installing.md has an example.
networkPolicy:
  enabled: false
  # These three are lists of egress rules. apiServer and egress are required.
  dns:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  apiServer: []
  egress: []  # To Git, brokers, forges and notification receivers, or to a proxy.
  ingressFrom: []  # The peers that may reach deployment.port, for webhooks and metrics.

rbac:
  create: true
  # Lets the agent see and restart workloads, and lets viewers and approvers see them.
  # source.holdInUse and the annotation brokersync.dev/restart-consumers need it.
  consumers: false
  # The groups that may read cluster-wide classes, plans and ServicePolicies, for `diff`.
  # A policy's overrides name objects and users of every team that it selects.
  catalogGroups: []
  extraRules: []  # Added to the agent's ClusterRole.
serviceAccount:
  create: true
  name: brokersync
  annotations: {}

extraArgs: []
extraEnv: []  # Such as HTTPS_PROXY.
extraVolumes: []
extraVolumeMounts: []

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
