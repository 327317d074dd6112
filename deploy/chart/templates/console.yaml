{{/* Its name differs from the agent's, so that the agent's Service and policies do not select it. */}}
{{- define "brokersync.consoleSelector" -}}
app.kubernetes.io/name: brokersync-console
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "brokersync.consoleMetadata" -}}
{{- $labels := merge (include "brokersync.consoleSelector" . | fromYaml) (include "brokersync.labels" . | fromYaml) -}}
name: brokersync-console
namespace: {{ .Release.Namespace }}
labels: {{- toYaml $labels | nindent 2 }}
{{- end }}

{{- $own := .Values.console }}
{{- if $own.enabled }}
{{- if not $own.externalUrl }}
{{- fail "console.enabled needs console.externalUrl: what users type to reach the proxy." }}
{{- end }}
{{- /* Pages call the cluster by the name of this context. */}}
{{- $context := (urlParse $own.externalUrl).hostname | quote }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "brokersync.consoleMetadata" . | nindent 2 }}
data:
  # It only says where the cluster is. Each request brings its user's token.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: {{ $context }}
    contexts:
      - name: {{ $context }}
        context: {cluster: own, user: nobody}
    users:
      - {name: nobody, user: {}}
    clusters:
      - name: own
        cluster: {server: "https://kubernetes.default.svc", certificate-authority: ca.crt}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "brokersync.consoleMetadata" . | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "brokersync.consoleSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "brokersync.consoleSelector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - name: cluster
          projected:
            sources:
              - configMap: {name: brokersync-console}
              - configMap: {name: kube-root-ca.crt}
      {{- include "brokersync.placement" . | indent 6 }}
      containers:
        - name: console
          {{- include "brokersync.program" . | nindent 10 }}
          args:
            - ui
            - --listen=:8080
            - --kubeconfig=/cluster/kubeconfig
            - --agent-namespace={{ .Release.Namespace }}
            {{- include "brokersync.flags" (pick $own "externalUrl" "maxViews") | indent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cluster, mountPath: /cluster, readOnly: true}
          ports:
            - {name: http, containerPort: 8080}
          # It answers HTTP only under its external name.
          readinessProbe:
            tcpSocket: {port: http}
          resources: {{- toYaml $own.resources | nindent 12 }}
          {{- include "brokersync.confinement" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "brokersync.consoleMetadata" . | nindent 2 }}
spec:
  selector: {{- include "brokersync.consoleSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- if .Values.networkPolicy.enabled }}
{{- if not $own.ingressFrom }}
{{- fail "console.ingressFrom is empty, so the proxy could not reach the console." }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "brokersync.consoleMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "brokersync.consoleSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- concat .Values.networkPolicy.dns .Values.networkPolicy.apiServer | toYaml | nindent 4 }}
  ingress:
    - from: {{- toYaml $own.ingressFrom | nindent 8 }}
      ports:
        - port: 8080
{{- end }}
{{- end }}
