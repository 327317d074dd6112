{{- if eq .Values.mode "cronjob" }}
{{- $own := .Values.cronJob }}
{{- $flags := dict "timeout" (printf "%ds" (int $own.timeoutSeconds)) }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "brokersync.metadata" . | nindent 2 }}
spec:
  schedule: {{ $own.schedule | quote }}
  {{- with $own.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next pass resumes what this one leaves.
      backoffLimit: 0
      activeDeadlineSeconds: {{ add $own.timeoutSeconds 300 }}
      template:
        metadata: {{- include "brokersync.podMetadata" . | nindent 10 }}
        spec:
          {{- include "brokersync.podSpec" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - {{ include "brokersync.container" (dict "root" . "command" "sync" "flags" $flags) | indent 14 | trim }}
{{- end }}
