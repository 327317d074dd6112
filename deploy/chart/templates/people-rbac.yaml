{{/* Roles for people and for CI. None can read a Secret, and none is bound by default. */}}
{{- define "brokersync.readRules" -}}
- apiGroups: [servicecatalog.k8s.io]
  resources: {{ include "brokersync.catalogResources" . | fromYamlArray | toJson }}
  verbs: [get, list, watch]
- apiGroups: [brokersync.dev]
  resources: [gitsources, retainedinstances, servicepolicies]
  verbs: [get, list, watch]
{{- end }}
{{- define "brokersync.viewerRules" -}}
{{ include "brokersync.readRules" . }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-info]
  verbs: [get]
{{- if .Values.rbac.consumers }}{{ include "brokersync.consumerRules" . | nindent 0 }}{{ end }}
{{- end }}
{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokersync-viewer
  labels: {{- include "brokersync.labels" . | nindent 4 }}
rules:
  {{- include "brokersync.viewerRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokersync-developer
  labels: {{- include "brokersync.labels" . | nindent 4 }}
rules:
  {{- include "brokersync.readRules" . | nindent 2 }}
  # No write to instances or brokers: a tenant's limits hold only for what comes through Git.
  - apiGroups: [brokersync.dev]
    resources: [gitsources]
    verbs: [create, update, patch, delete]
  # A RoleBinding grants this for its own Namespace only, whose labels select the policies.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # For `rotate` and `retry`, and for what `status` and `cost` may not read.
  - apiGroups: [brokersync.dev]
    resources: [servicerequests]
    verbs: [get, list, watch, create, delete]
---
# What is on offer, and on which terms. No RoleBinding can grant these, since they have no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokersync-catalog
  labels: {{- include "brokersync.labels" . | nindent 4 }}
rules:
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterserviceclasses, clusterserviceplans]
    verbs: [get, list, watch]
  - apiGroups: [brokersync.dev]
    resources: [servicepolicies]
    verbs: [get, list, watch]
{{- with .Values.rbac.catalogGroups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: brokersync-catalog
  labels: {{- include "brokersync.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: brokersync-catalog}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokersync-approver
  labels: {{- include "brokersync.labels" . | nindent 4 }}
rules:
  {{- include "brokersync.viewerRules" . | nindent 2 }}
  - apiGroups: [brokersync.dev]
    resources: [gitsources, retainedinstances]
    verbs: [update, patch]
  - apiGroups: [servicecatalog.k8s.io]
    resources: [serviceinstances, servicebindings, servicebrokers, clusterservicebrokers]
    verbs: [update, patch]
{{- end }}
