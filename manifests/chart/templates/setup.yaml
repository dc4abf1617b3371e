{{- /* Templates cannot hold keys, nor objects of kinds that do not exist yet. This pod makes them. */}}
{{- $supplied := .Values.supplied }}
{{ include "forestay.deployment" (list . "setup" 1) }}
      containers:
      - name: forestay
        image: {{ include "forestay.image" . }}
        args:
        - setup
        - --log-format=json
        - --bind-address=$(POD_IP)
        - --lifetime={{ .Values.certificates.lifetime }}
        - --authority-lifetime={{ .Values.certificates.authorityLifetime }}
        - --settle-time={{ .Values.certificates.settleTime }}
        {{- if $supplied.servingCertificate }}
        - --leave=serving-certificate
        {{- end }}
        {{- if or $supplied.etcdCertificates .Values.etcd.servers }}
        - --leave=etcd-certificates
        {{- if not .Values.etcd.servers }}
        - --runs-etcd
        {{- end }}
        {{- end }}
        {{- if $supplied.recordKey }}
        - --leave=record-key
        {{- end }}
        {{- if not .Values.adminPolicy }}
        - --leave=admin-policy
        {{- end }}
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {port: metrics, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {port: metrics, path: /livez}
          initialDelaySeconds: 60
          timeoutSeconds: 10
          failureThreshold: 6
        {{- include "forestay.container" .Values.setup | nindent 8 }}
