{{- $own := .Values.networkPolicy }}
{{- if $own.enabled }}
{{- if not $own.apiServer }}
{{- fail "networkPolicy.apiServer is empty, so the agent could not reach the cluster. `kubectl -n default get endpointslice kubernetes` shows the addresses and the port." }}
{{- end }}
{{- if not $own.egress }}
{{- fail "networkPolicy.egress is empty, so the agent could reach neither Git nor a broker." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "brokersync.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "brokersync.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- concat $own.dns $own.apiServer $own.egress | toYaml | nindent 4 }}
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- if and $own.ingressFrom (eq .Values.mode "deployment") }}
  ingress:
    - from: {{- toYaml $own.ingressFrom | nindent 8 }}
      ports:
        - port: {{ int .Values.deployment.port }}
  {{- end }}
{{- end }}
