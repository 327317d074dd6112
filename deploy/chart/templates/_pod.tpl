{{/* A flag for each value of a map that is set: gitSecret becomes --git-secret. */}}
{{- define "brokersync.flags" }}
{{- range $name, $value := . }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- --{{ kebabcase $name }}
{{- end }}
{{- else if kindIs "string" $value }}
{{- if $value }}
- {{ printf "--%s=%s" (kebabcase $name) $value | quote }}
{{- end }}
{{- else if not (kindIs "invalid" $value) }}
- --{{ kebabcase $name }}={{ int $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* It takes the root context. */}}
{{- define "brokersync.program" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [brokersync]
{{- end }}

{{- define "brokersync.confinement" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "brokersync.placement" -}}
{{- range $name, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* What both modes run. It takes the root context, the command and that command's own flags. */}}
{{- define "brokersync.container" -}}
{{- $values := .root.Values -}}
{{- if regexMatch "(?i)^https?://[^/]*@" $values.source.repo }}
{{- fail "source.repo holds credentials, which anyone who sees the pod could read. Put them in a Secret, and name it in source.gitSecret." }}
{{- end }}
{{- $stated := omit $values.source "name" "repo" | values | compact }}
{{- if and (not $values.source.repo) $stated }}
{{- fail "The values under source need source.repo as well." }}
{{- end -}}
name: brokersync
{{ include "brokersync.program" .root }}
args:
  - {{ .command }}
  {{- include "brokersync.flags" .flags | indent 2 }}
  {{- include "brokersync.flags" $values.source | indent 2 }}
  {{- range $values.allowedHosts }}
  - {{ printf "--allow-host=%s" . | quote }}
  {{- end }}
  {{- include "brokersync.flags" (pick $values "restrictBrokerHosts") | indent 2 }}
  {{- range $values.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  - name: BROKERSYNC_AGENT_NAMESPACE
    valueFrom:
      fieldRef: {fieldPath: metadata.namespace}
  - {name: XDG_CACHE_HOME, value: /cache}
  - {name: TMPDIR, value: /tmp}
  {{- with $values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
volumeMounts:
  - {name: cache, mountPath: /cache}
  - {name: tmp, mountPath: /tmp}
  {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
resources: {{- toYaml $values.resources | nindent 2 }}
{{ include "brokersync.confinement" . }}
{{- end }}

{{- define "brokersync.podMetadata" -}}
labels: {{- include "brokersync.selector" . | nindent 2 }}
{{- with .Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "brokersync.podSpec" -}}
serviceAccountName: {{ .Values.serviceAccount.name | quote }}
# The Service would otherwise set BROKERSYNC_* variables, which are flags to the agent.
enableServiceLinks: false
# Makes the pause container reap what a killed git leaves behind.
shareProcessNamespace: true
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
volumes:
  - {name: cache, emptyDir: {}}
  # In memory, because Git credentials pass through it.
  - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
  {{- with .Values.extraVolumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- include "brokersync.placement" . }}
{{- end }}
