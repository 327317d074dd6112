"""Every finalizer, label and annotation name."""

from typing import Final

FINALIZER: Final = "kubernetes-incubator/service-catalog"
CATALOG_LABEL_PREFIX: Final = "servicecatalog.k8s.io/"
PREFIX: Final = "brokersync.dev/"

# Set by people on instances and bindings.
DELETION_POLICY: Final = PREFIX + "deletion-policy"
DELETION_GRACE: Final = PREFIX + "deletion-grace"
MOVED_FROM: Final = PREFIX + "moved-from"
ADOPT: Final = PREFIX + "adopt"
VALIDATE: Final = PREFIX + "validate"
UPGRADE: Final = PREFIX + "upgrade"
ROTATE: Final = PREFIX + "rotate"
ROTATE_EVERY: Final = PREFIX + "rotate-every"
RESTART_CONSUMERS: Final = PREFIX + "restart-consumers"
SECRET_LABELS: Final = PREFIX + "secret-labels"
SECRET_ANNOTATIONS: Final = PREFIX + "secret-annotations"

# Set by people on brokers.
API_VERSION: Final = PREFIX + "api-version"
TIMEOUT: Final = PREFIX + "timeout"
CONCURRENCY: Final = PREFIX + "concurrency"
ORIGINATING_IDENTITY: Final = PREFIX + "originating-identity"
UPDATE_PARAMETERS: Final = PREFIX + "update-parameters"
CONTEXT_ANNOTATIONS: Final = PREFIX + "context-annotations"

# Set by people on brokers and Namespaces.
CONTEXT: Final = PREFIX + "context"

# Set by the administrator on a tenant's Namespace.
GRANT_NAMESPACES: Final = PREFIX + "grant-namespaces"
GRANT_PLANS: Final = PREFIX + "grant-plans"
GRANT_KINDS: Final = PREFIX + "grant-kinds"
GRANT_IDS: Final = PREFIX + "grant-ids"
GRANT_CONTEXT: Final = PREFIX + "grant-context"

# Set by commands.
RETRY: Final = PREFIX + "retry"
ROTATE_REQUEST: Final = PREFIX + "rotate-request"
REVOKE: Final = PREFIX + "revoke"
ABANDON: Final = PREFIX + "abandon"
APPROVE: Final = PREFIX + "approve"
DEPROVISION: Final = PREFIX + "deprovision"
OVERRIDES: Final = PREFIX + "overrides"
REQUESTED_BY: Final = PREFIX + "requested-by"
SYNC_REQUEST: Final = PREFIX + "sync-request"

# Written by the agent.
SOURCE_LABEL: Final = PREFIX + "source"
OWNER: Final = PREFIX + "owner"
APPLIED: Final = PREFIX + "applied"
PREVIEW_REQUESTS: Final = PREFIX + "preview-requests"
HANDOVER: Final = PREFIX + "handover"
MINTED: Final = PREFIX + "minted"
ORIGIN_NAMESPACE: Final = PREFIX + "origin-namespace"
BINDING_IDS: Final = PREFIX + "binding-ids"
BINDING_ID: Final = PREFIX + "binding-id"
DATA_DIGEST: Final = PREFIX + "data-digest"
RENEW_BEFORE: Final = PREFIX + "renew-before"
EXPIRES_AT: Final = PREFIX + "expires-at"
CATALOG_FACTS: Final = PREFIX + "catalog"
SECRET_KEYS: Final = PREFIX + "secret-keys"
RESTARTED_AT: Final = "kubectl.kubernetes.io/restartedAt"

# A declaration never carries these: an export that has them is read without them.
NOT_DECLARABLE: Final = frozenset(
    {RETRY, ROTATE_REQUEST, REVOKE, ABANDON, OVERRIDES, REQUESTED_BY}
    | {SOURCE_LABEL, OWNER, APPLIED, HANDOVER, BINDING_IDS, MINTED}
)
